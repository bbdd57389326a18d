"""Referrals that come out of their order: backlogs, strays, history and wrong clocks."""

import pytest

from schemas import time_at
from streams.kafka.topics import Partition
from streams.monitoring.join.inference_progress import InferenceProgress
from tests.streams.monitoring.rig import DAY, HOUR, START, STEADY, Rig

CHANGE = "b" * 40
AN_INCIDENT = [("drift", "real")]


def load_history(rig, labels, age=365 * DAY):
    for number, label in enumerate(labels):
        rig.predict(f"old{number}", received=rig.now - age + 60 * number)
        rig.label(f"old{number}", label)


def test_our_predictions_wait_until_inference_has_answered_every_partition(store):
    rig, labels = Rig(store), STEADY + CHANGE
    rig.now += DAY
    for partition in range(3):
        for number in range(partition, len(labels), 3):
            at = START + number
            ours = {"revised_at": time_at(at).isoformat(), "referral_offset": number}
            rig.predict(number, received=at, partition=partition, **ours)
            rig.label(number, labels[number])
        for _ in range(2):
            rig.deliver([r for log in rig.logs.values() for r in log], answered_to=START)
            rig.now += HOUR
        assert store.state().counts.judged == 0
    assert rig.answer.name == "cannot_tell"
    assert rig.run().judged == len(labels)
    assert rig.story == AN_INCIDENT


def test_our_backlog_is_judged_whole_though_an_outside_model_has_gone_ahead():
    rig, labels = Rig(), STEADY + CHANGE
    rig.now += HOUR
    rig.live("a" * 10, model_version="theirs")
    for part in range(0, len(labels), 30):
        for number in reversed(range(part, part + 30)):
            ours = {"revised_at": time_at(START + number).isoformat(), "referral_offset": number}
            rig.predict(number, received=START + number, **ours)
            rig.label(number, labels[number])
            rig.now += 0.1
        counts = rig.run()
    assert (counts.judged, counts.set_aside, rig.story) == (10 + len(labels), 0, AN_INCIDENT)


def test_inference_has_got_to_a_time_once_the_monitor_has_read_its_answers():
    progress, referrals = InferenceProgress(), Partition("referrals", 0)
    seen = []
    for at, end, committed, clock in [
        (10, 5, 0, 9),
        (11, 9, 5, 10),
        (12, 9, 5, 10),
        (13, 9, 9, 11),
        (14, 9, 9, 13),
    ]:
        progress.observe(at, {referrals: end}, {referrals: committed}, clock)
        seen.append(progress.answered_to)
    assert seen == [0, 0, 0, 10, 13]


def test_a_slow_load_in_any_order_is_judged_in_order(store):
    rig, labels = Rig(store), STEADY + CHANGE
    for part in range(20):
        for number in range(part, len(labels), 20)[:: -1 if part % 2 else 1]:
            rig.predict(number, received=START - 30 * DAY + 60 * number)
            rig.label(number, labels[number])
        assert rig.run(seconds=2).judged == 0
    assert rig.run().judged == len(labels)
    assert rig.story == AN_INCIDENT


@pytest.mark.parametrize("age", [HOUR, 3 * DAY, 400 * DAY])
def test_a_stray_with_no_label_holds_up_no_more_than_a_new_referral_would(store, age):
    rig = Rig(store)
    rig.live(STEADY)
    rig.predict("stray", received=rig.now - age)
    assert rig.live("a" * 10, first=200).judged == 210


@pytest.mark.parametrize(("live", "old", "story"), [("", "b", []), (CHANGE, "a", AN_INCIDENT)])
@pytest.mark.parametrize("as_backlog", [False, True])
def test_history_changes_no_incident(store, live, old, story, as_backlog):
    rig = Rig(store)
    if as_backlog:
        rig.deliver, deliver = lambda _: None, rig.deliver
    rig.live(STEADY + live)
    rig.now += 2 * HOUR
    load_history(rig, old * 300)
    if as_backlog:
        rig.deliver = deliver
    counts = rig.run()
    assert (counts.history, counts.judged, counts.waiting) == (300, len(STEADY + live), 0)
    assert rig.story == story
    assert rig.answer.name == ("no" if story else "yes")


def test_last_weeks_cases_do_not_resolve_an_incident_either():
    rig = Rig()
    rig.live(STEADY + CHANGE * 3)
    load_history(rig, "a" * 300, age=12 * HOUR)
    load_history(rig, "a" * 600, age=5 * DAY)
    rig.run()
    assert ("resolved", "real") not in rig.story


def test_a_site_that_sends_daily_is_judged_and_then_waited_for():
    rig = Rig()
    for day in range(8):
        rig.live(STEADY[:100], first=100 * day, apart=864)
        for number, label in enumerate(STEADY[:30]):
            rig.predict(f"daily{day}-{number}", received=rig.now - DAY + 2800 * number + 900)
            rig.label(f"daily{day}-{number}", label)
        counts = rig.run()
        if day == 0:
            assert counts.judged == 130
    assert DAY < rig.store.state().join.late_senders.allowance < 2 * DAY
    assert (rig.answer.name, counts.history, counts.set_aside) == ("yes", 0, 0)


def test_a_mistyped_year_is_counted_and_does_not_keep_the_answer_at_yes(store):
    rig = Rig(store)
    rig.live(STEADY)
    newest = rig.now
    rig.now += 3 * DAY
    rig.predict("2062", received=rig.now + 37 * 365 * DAY)
    rig.label("2062", "a")
    counts = rig.run()
    assert (counts.future_times, counts.judged) == (1, 201)
    assert store.history("v1").timeline.last_received_at <= newest
    rig.run(2 * DAY)
    assert rig.answer.name == "cannot_tell"
    assert "1 with a time in the future" in rig.answer.reasons[0].text


def test_a_clock_that_stays_a_month_behind_is_a_warning():
    rig = Rig()
    rig.live(STEADY)
    for day in range(3):
        for number in range(20):
            rig.predict(f"{day}-{number}", received=rig.now - 30 * DAY)
            rig.label(f"{day}-{number}", "b")
        rig.live(STEADY[:20], first=200 + 20 * day, apart=DAY / 20)
    assert [reason.cause for reason in rig.answer.reasons] == ["old_times"]


@pytest.mark.parametrize("as_backlog", [False, True])
def test_a_site_that_exports_monthly_is_a_warning(as_backlog):
    rig = Rig()
    deliver = rig.deliver
    for month in range(2):
        rig.deliver = (lambda _: None) if as_backlog else deliver
        rig.live(STEADY * 2, first=400 * month, apart=30 * DAY / 400)
        for number, label in enumerate(STEADY):
            rig.predict(f"{month}-{number}", received=rig.now - number * 0.14 * DAY)
            rig.label(f"{month}-{number}", label)
    rig.deliver = deliver
    rig.live(STEADY, first=1000, apart=DAY / 20)
    assert [reason.cause for reason in rig.answer.reasons] == ["old_times"]
