import pytest

from schemas.limits import MAX_SUBGROUPS
from tests.streams.monitoring.rig import AN_HOUR, DAY, HOUR, TOPICS, Rig

USUAL = "aaaaaaaaab"


def warnings(rig):
    events = [event for event in rig.read(TOPICS.drift) if event["kind"] in ("labels", "virtual")]
    return [(event["detector"], event["level"]) for event in events]


def predict(rig, referrals, **fields):
    for referral in referrals:
        rig.predict(referral, **fields)


def test_an_ordinary_stream_gives_no_warning():
    rig = Rig()
    for day in range(20):
        rig.live(USUAL * 10, first=100 * day, apart=DAY / 100)
    assert rig.read(TOPICS.drift) == []


def test_labels_that_never_start_are_a_warning_until_they_do(store):
    rig = Rig(store)
    predict(rig, range(30))
    rig.run()
    rig.run(20 * HOUR)
    assert warnings(rig) == []
    for _ in range(2):
        rig.run(DAY)
    rig.label(0, "a")
    rig.run()
    assert warnings(rig) == [("labels_stalled", "warning"), ("labels_stalled", "resolved")]


def test_labels_that_stop_are_noticed_by_their_usual_delay():
    rig = Rig()
    rig.live(USUAL * 10)
    rig.live(" " * 30, first=100, apart=1)
    rig.run(3 * HOUR)
    assert warnings(rig) == [("labels_stalled", "warning")]


def test_late_labels_are_a_warning():
    rig = Rig(label_wait=AN_HOUR)
    rig.outcomes(USUAL * 8)
    predict(rig, range(80, 95))
    rig.run(2 * HOUR)
    for referral in range(80, 95):
        rig.label(referral, "b")
    rig.run()
    assert warnings(rig) == [("late_labels", "warning")]


@pytest.mark.parametrize("label_wait", [AN_HOUR, None])
def test_labels_for_few_referrals_are_a_warning(label_wait):
    rig = Rig(label_wait=label_wait)
    rig.live("  ".join(USUAL * 10))
    rig.run(60)
    assert warnings(rig) == [("label_coverage", "warning")]


def test_labels_on_another_scale_are_a_warning():
    rig = Rig()
    rig.outcomes("123" * 10)
    rig.run()
    assert warnings(rig) == [("unknown_labels", "warning")]


def test_many_referrals_for_manual_triage_are_a_warning_even_with_no_model():
    rig = Rig()
    predict(rig, range(25), probabilities=None, model_version=None, needs_manual_triage="no model")
    rig.run()
    assert warnings(rig) == [("manual_triage", "warning")]


def test_copied_labels_are_a_warning_and_the_blind_share_still_shows_a_change():
    rig = Rig()
    for referral in range(2000):
        blind = referral % 10 == 0
        rig.predict(referral, blind=blind)
        rig.label(referral, "b" if blind and referral > 1000 else "a")
    rig.run()
    assert warnings(rig) == [("agreement", "warning")]
    (incident,) = [event for event in rig.read(TOPICS.drift) if event["level"] == "drift"]
    assert (incident["kind"], incident["group"]) == ("real", "blind")


def test_a_new_case_mix_needs_no_labels_and_only_warns(store):
    rig = Rig(store)
    for first, chance in ((0, 0.9), (400, 0.9), (800, 0.55), (1200, 0.55), (1600, 0.9)):
        predict(rig, range(first, first + 400), probabilities={"a": chance, "b": 1 - chance})
        rig.run()
    (event,) = [event for event in rig.read(TOPICS.drift) if event["kind"] == "virtual"]
    assert (event["level"], event["expected_accuracy"]) == ("warning", pytest.approx(0.55))


def test_the_number_of_groups_is_bounded():
    rig = Rig()
    for referral in range(400):
        rig.outcomes("a", first=referral, groups={"bed": referral})
    assert rig.run().judged == 400
    assert len(rig.store.state().versions.by_name["v1"].groups) == MAX_SUBGROUPS
