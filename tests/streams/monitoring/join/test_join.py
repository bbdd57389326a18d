from datetime import timedelta

import msgspec
import pytest

from schemas import time_at
from tests.streams.monitoring.rig import AN_HOUR, DAY, HOUR, START, TOPICS, Rig

SAYS_B = {"a": 0.1, "b": 0.9}


def iso(seconds):
    return time_at(START - 100 + seconds).isoformat()


def test_a_label_may_come_before_its_prediction(store):
    rig = Rig(store)
    rig.label(1, "b")
    assert (rig.run().labels, rig.run().judged) == (1, 0)
    rig.predict(1)
    counts = rig.run()
    assert (counts.predictions, counts.judged, counts.errors, counts.waiting) == (1, 1, 1, 0)


def test_a_referral_is_judged_once_however_often_it_is_sent(store):
    rig = Rig(store)
    for _ in range(3):
        rig.outcomes("ab")
        rig.outcomes("ab")
        counts = rig.run()
    assert (counts.predictions, counts.labels, counts.judged, counts.errors) == (2, 2, 2, 1)
    assert counts.changed_after_turn == counts.late_labels == counts.waiting == 0


def test_models_side_by_side_are_each_judged_once_even_if_one_is_slow(store):
    rig = Rig(store)
    rig.outcomes("a")
    rig.predict(0, model_version="v2", probabilities=SAYS_B)
    rig.run()
    rig.predict(0, model_version="v3")
    rig.predict(0, model_version="v2")
    counts = rig.run()
    assert (counts.predictions, counts.judged, counts.errors) == (1, 3, 1)


@pytest.mark.parametrize(("labelled", "errors"), [(5, 0), (15, 0), (25, 1), (35, 0)], ids=str)
def test_the_last_revision_before_the_first_label_is_judged_or_else_the_earliest(
    store, labelled, errors
):
    rig = Rig(store)
    rig.predict(0, revised_at=iso(30), model_version="v2")
    rig.predict(0, revised_at=iso(10))
    rig.predict(0, revised_at=iso(20), probabilities=SAYS_B)
    rig.label(0, "a", labelled_at=iso(labelled))
    counts = rig.run()
    assert (counts.judged, counts.errors) == (1, errors)


def test_an_amendment_after_the_turn_is_not_judged_for_a_newer_model(store):
    rig = Rig(store)
    rig.outcomes("a", revised_at=iso(0))
    rig.run()
    rig.predict(0, revised_at=iso(60), model_version="v2")
    assert rig.run().judged == 1


def test_of_two_revisions_in_one_millisecond_the_later_is_judged(store):
    rig = Rig(store)
    rig.predict(0, revised_at=iso(0), referral_offset=8)
    rig.predict(0, revised_at=iso(0), referral_offset=7, probabilities=SAYS_B)
    rig.label(0, "a")
    assert (rig.run().judged, rig.run().errors) == (1, 0)


def test_a_referral_that_inference_repeats_with_a_newer_model_is_judged_once(store):
    rig = Rig(store)
    for versions in (("v1", "v2"), ("v3",)):
        for version in versions:
            rig.outcomes("a", revised_at=iso(0), referral_offset=7, model_version=version)
        assert rig.run().judged == 1


def test_a_correction_takes_effect_before_the_turn_and_is_counted_after_it(store):
    rig = Rig(store)
    rig.predict(0)
    rig.label(0, "a", labelled_at=iso(2))
    rig.label(0, "b", labelled_at=iso(1), partition=1)
    assert (rig.run().judged, rig.run().errors) == (1, 0)
    rig.label(0, "b", labelled_at=iso(3))
    counts = rig.run()
    assert (counts.labels, counts.judged, counts.errors, counts.changed_after_turn) == (1, 1, 0, 1)


def test_a_withdrawn_label_is_not_judged(store):
    rig = Rig(store)
    rig.outcomes("b")
    rig.label(0, None)
    counts = rig.run()
    assert (counts.judged, counts.waiting) == (0, 1)


def test_a_cancelled_referral_holds_nobody_up(store):
    rig = Rig(store)
    rig.predict(0)
    rig.outcomes("a", first=1)
    assert rig.run().judged == 0
    rig.send(TOPICS.predictions, {"referral_id": "0", "cancelled": True})
    counts = rig.run()
    assert (counts.judged, counts.cancelled, counts.waiting) == (1, 1, 0)


def test_a_referral_for_manual_triage_holds_nobody_up(store):
    rig = Rig(store)
    rig.predict(0, probabilities=None, model_version=None, needs_manual_triage="no model is live")
    rig.outcomes("a", first=1)
    counts = rig.run()
    assert (counts.predictions, counts.manual_triage, counts.judged) == (2, 1, 1)


def test_labels_match_in_any_case_and_as_numbers(store):
    rig = Rig(store)
    rig.outcomes([3, "3", 3.0, " 3.0", " URGENT "], probabilities={"3": 0.9, "urgent": 0.1})
    counts = rig.run()
    assert (counts.judged, counts.errors) == (5, 1)


def test_classes_that_look_alike_stay_distinct(store):
    rig = Rig(store)
    others = dict.fromkeys(["0101", "NA", "None", "cardiology"], 0.1)
    rig.outcomes(["101", *others], probabilities={"101": 0.6, **others})
    counts = rig.run()
    assert (counts.judged, counts.errors) == (5, 4)
    assert store.state().versions.by_name["v1"].classes == (
        "0101",
        "101",
        "NA",
        "None",
        "cardiology",
    )


def test_an_unknown_label_is_one_dead_letter_that_does_not_quote_it(store):
    rig = Rig(store)
    rig.outcomes(["a", "chest pain", "a"])
    rig.run()
    rig.predict(1)
    counts = rig.run()
    (letter,) = rig.read(TOPICS.dead_letters)
    assert (letter["topic"], letter["offset"]) == (TOPICS.labels, 1)
    assert "chest" not in letter["reason"]
    assert (counts.judged, counts.unknown_labels, counts.waiting) == (2, 1, 0)


@pytest.mark.parametrize(
    "bad",
    [
        b"",
        b"{",
        b"\xff\xfe",
        b"[" * 10_000,
        b'{"referral_id": "x", "model_version": "v1", "probabilities": {"a": NaN, "b": 1}}',
        b'{"referral_id": "x", "model_version": "v1", "probabilities": {"a": 0.5, "b": 0.1}}',
        b'{"referral_id": "x", "model_version": "v1", "probabilities": {"a": 0.5, "c": 0.5}}',
    ],
    ids=range(7),
)
def test_a_bad_record_is_a_dead_letter_and_the_stream_goes_on(store, bad):
    rig = Rig(store)
    rig.outcomes("a")
    rig.send(TOPICS.predictions, bad)
    rig.outcomes("a", first=1, probabilities={"a": 1, "b": 0})
    counts = rig.run()
    assert [letter["offset"] for letter in rig.read(TOPICS.dead_letters)] == [1]
    assert (counts.predictions, counts.judged, counts.dead_letters) == (2, 2, 1)


def test_a_nan_is_counted_and_changes_nothing_else(store):
    rig = Rig(store)
    rig.outcomes("aab")
    counts = rig.run()
    memory, findings = store.memory("v1"), store.state().findings
    rig.predict(3, probabilities={"a": float("nan"), "b": 0.1})
    assert rig.run() == msgspec.structs.replace(counts, dead_letters=1)
    assert (store.memory("v1"), store.state().findings) == (memory, findings)
    assert store.entries(["3"]) == [None]

    rig.outcomes("a" * 10 + "b" * 60, first=4, probabilities={"a": 1, "b": 0})
    assert rig.run().judged == 73
    figures = [event["figures"] for event in rig.read(TOPICS.drift_signals)]
    assert figures
    assert all(0 <= each[name] <= 1 for each in figures for name in ("observed", "expected"))


def test_unmatched_halves_and_marks_expire_and_are_counted(store):
    rig = Rig(store, retention=timedelta(days=2), label_wait=AN_HOUR)
    rig.outcomes("a")
    rig.predict(1)
    rig.label(2, "a")
    assert rig.run(2 * HOUR).expired == 0
    counts = rig.run(2 * DAY)
    assert (counts.expired, counts.expired_unmatched) == (3, 2)
    assert store.entries(["0", "1", "2"]) == [None] * 3


def test_an_erased_referral_is_gone_and_turned_away(store):
    rig = Rig(store)
    rig.predict("waiting", received=0)
    rig.outcomes("a", first=1)
    rig.run()
    for referral in ("waiting", "waiting", "unheard of"):
        rig.send(TOPICS.erasures, {"referral_id": referral})
    assert (rig.run().judged, rig.run().waiting, rig.run().erased) == (1, 0, 2)
    for referral in ("waiting", "unheard of"):
        rig.predict(referral)
        rig.label(referral, "a")
    assert rig.run(200 * DAY).judged == 1
    assert store.entries(["waiting", "unheard of"]) == [None, None]
