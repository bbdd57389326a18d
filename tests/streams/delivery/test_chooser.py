from datetime import timedelta

import pytest

from schemas import Prediction
from streams.delivery import chooser as causes
from streams.delivery.chooser import ResultChooser
from streams.delivery.suggestions import NO_LONGER_LIVE, Suggestions
from streams.kafka.topics import Record
from streams.registry.author import Author
from streams.registry.registry import Registry
from streams.registry.trust import UNTRUSTED
from streams.times import DAY, HOUR

NOW, LEAD = 1.8e9, Author("the lead")


@pytest.fixture
def registry(tmp_path, model_folder):
    registry = Registry(tmp_path / "home")
    registry.add(model_folder, LEAD)
    return registry


@pytest.fixture
def choose(registry):
    chooser = ResultChooser(Suggestions(registry), timedelta(hours=4))
    answer = {
        "referral_id": "a",
        "model_version": registry.audit_log().live,
        "probabilities": {"urgent": 0.8, "routine": 0.2},
        "predicted": "urgent",
        "referral_offset": 0,
        "revised_at": NOW,
    }

    def choose(is_resubmitted=False, **changes):
        prediction, record = (
            Prediction(**answer | changes),
            Record("p", 0, 0, NOW, b"", is_resubmitted),
        )
        chosen = chooser.choose(prediction, record, NOW)
        chooser.note_done(prediction, record)
        return chosen if isinstance(chosen, str) else chosen.level or chosen.needs_manual_triage

    return choose


def test_only_what_a_clinician_can_use_is_sent(choose):
    cases = [
        ({"suggested": "routine"}, "routine"),
        ({"blind": True}, causes.IS_BLIND),
        ({"blind": True, "probabilities": None, "needs_manual_triage": "empty"}, "empty"),
        ({"probabilities": None, "cancelled": True}, causes.IS_CANCELLED),
        ({"model_version": "theirs"}, causes.ANOTHER_MODELS),
        ({"referral_offset": None}, causes.ANOTHER_MODELS),
        ({"revised_at": NOW - 5 * HOUR}, causes.TOO_OLD),
        ({"written_at": NOW - 2 * DAY}, causes.TOO_OLD),
        ({"received_at": NOW - 30 * DAY}, causes.TOO_OLD),
        ({"written_at": NOW - 8 * HOUR}, "urgent"),  # a time zone
        ({"received_at": NOW - 30 * DAY, "written_at": NOW}, "urgent"),
    ]
    chosen = [choose(referral_id=n, **changes) for n, (changes, _) in enumerate(cases)]
    assert chosen == [expected for _, expected in cases]


def test_an_earlier_revision_never_follows_a_later_one(choose):
    assert [choose(), choose()] == ["urgent", causes.SENT_BEFORE]
    assert choose(is_resubmitted=True) == "urgent"
    assert choose(revised_at=NOW - 1, predicted="routine") == causes.OUTDATED
    choose(revised_at=NOW + 2, probabilities=None, cancelled=True)
    assert choose(revised_at=NOW + 1) == causes.OUTDATED


def test_only_the_live_models_level_is_shown(choose, registry, another_model):
    first, second = registry.audit_log().live, registry.add(another_model(), LEAD)
    assert choose(referral_id=1, model_version=second) == causes.ANOTHER_MODELS
    registry.suspend(LEAD)
    assert choose(referral_id=2) == NO_LONGER_LIVE
    registry.approve(first, LEAD)
    registry.approve(second, LEAD)
    assert choose(referral_id=3) == NO_LONGER_LIVE
    assert choose(referral_id=4, model_version=second) == "urgent"
    registry.roll_back(LEAD)
    assert choose(referral_id=5, model_version=second) == NO_LONGER_LIVE
    registry.file.path.write_text("")
    assert choose(referral_id=6) == UNTRUSTED
