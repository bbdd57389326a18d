import random

from streams.kafka.topics import Partition
from streams.monitoring.join.label_wait import WAITS
from streams.ordering import tie_break
from tests.streams.monitoring.rig import AN_HOUR, DAY, HOUR, START, STEADY, TOPICS, Rig


def test_outcomes_are_judged_by_receipt_whatever_order_they_come_in(store):
    rig, referrals = Rig(store), list(range(400))
    random.Random(0).shuffle(referrals)
    for referral in referrals:
        rig.predict(referral, partition=referral % 3)
    for referral in sorted(referrals, reverse=True):
        rig.label(referral, "a" if referral < 200 else "b", partition=referral % 2)
        if referral % 50 == 0:
            rig.run()
    assert (rig.drifts("rddm"), rig.drifts("hddm_a")) == ([201], [204])


def test_a_fall_in_errors_signals_nothing(store):
    rig = Rig(store)
    rig.outcomes("b" * 200 + "a" * 200)
    assert rig.run().judged == 400
    assert rig.drifts("rddm") == rig.drifts("hddm_a") == []


def test_referrals_of_one_day_are_judged_by_hash_once_the_export_is_whole(store):
    rig, referrals = Rig(store), [f"r{number}" for number in range(60)]
    for referral in referrals:  # the export takes a minute to come
        rig.predict(referral)
        rig.label(referral, "b")
        assert rig.run(seconds=1).judged == 0
    rig.run()
    first = next(s for s in rig.read(TOPICS.drift_signals) if s["detector"] == "cddm")
    assert first["referral_id"] == sorted(referrals, key=tie_break)[first["position"] - 1]


def test_a_referral_holds_up_those_behind_it_until_its_wait_is_over(store):
    rig = Rig(store, label_wait=AN_HOUR)
    rig.predict(0)
    rig.outcomes("aa", first=1)
    assert rig.run(HOUR - 10).waiting == 3
    held_up = store.state().join.held_up
    assert (held_up.referral_id, held_up.until) == ("0", START + HOUR)
    assert rig.run(20).judged == 2
    rig.label(0, "b")
    counts = rig.run()
    assert (counts.judged, counts.labels, counts.late_labels, counts.waiting) == (2, 3, 1, 0)


def test_a_backlog_on_a_slow_partition_makes_no_label_late(store):
    rig = Rig(store, label_wait=AN_HOUR)
    rig.outcomes("aaa")
    rig.now += 5 * DAY
    for _ in range(2):
        rig.deliver(rig.logs[Partition(TOPICS.predictions, 0)])
        rig.now += 2 * HOUR
    counts = rig.run()
    assert (counts.judged, counts.late_labels) == (3, 0)


def test_a_backlog_is_judged_as_the_live_stream_would_have_been(store):
    rig = Rig(store, label_wait=AN_HOUR)
    rig.predict(0)
    rig.predict(1)
    rig.label(1, "a", at=START + 60)
    rig.label(0, "a", at=START + 2 * HOUR)
    rig.now += DAY
    counts = rig.run()
    assert (counts.judged, counts.late_labels) == (1, 1)


def test_a_mistyped_year_holds_nobody_up_and_hurries_nobody(store):
    rig = Rig(store, label_wait=AN_HOUR)
    rig.predict("future", received=START + 100 * 365 * DAY)
    rig.outcomes("a")
    rig.predict(1)
    counts = rig.run()
    assert (counts.judged, counts.waiting) == (1, 2)


def test_a_long_queue_drains_at_once(store):
    rig = Rig(store)
    rig.outcomes("a" * 6000)
    assert rig.run().judged == 6000


def test_an_emergency_department_learns_to_wait_an_hour():
    rig = Rig()
    assert rig.live(STEADY + " aaaa").judged == 200
    assert rig.live("aaa", first=300).judged == 207


def test_until_a_few_overrides_have_come_many_missing_labels_are_waited_for():
    rig = Rig()
    assert rig.live(" " * 10 + "a" * 40, apart=DAY / 4).judged == 0
    assert rig.store.state().join.held_up.until is None
    assert rig.live("b" * 5, first=50).judged == 45


def test_a_clinic_learns_to_wait_for_its_slow_overrides():
    rig = Rig()
    for referral in range(100):
        rig.predict(referral, received=START)
        is_override = referral % 25 < 2
        rig.label(referral, "ab"[is_override], at=START + (6 * DAY if is_override else 60))
    rig.now += 20 * DAY
    rig.run()
    assert 9 * DAY <= rig.store.state().join.wait <= 9 * DAY * WAITS[1] / WAITS[0]


def test_cancelled_referrals_do_not_count_as_missing_labels():
    rig = Rig()
    for referral in range(11):
        rig.predict(referral, received=START)
    rig.run()
    for referral in range(10):
        rig.send(TOPICS.predictions, {"referral_id": referral, "cancelled": True})
    assert rig.live("a" * 40, first=11).judged == 40


def test_a_few_labels_that_take_weeks_or_never_come_delay_nothing():
    rig, slow = Rig(), {}
    for day in range(41):
        labels = list("b" * 50 if day == 40 else STEADY[:50])
        labels[7] = labels[31] = " "
        slow[day + 21] = f"r{50 * day + 7}"
        if day in slow:
            rig.label(slow[day], "a")
        rig.live(labels, first=50 * day, apart=DAY / 50)
        assert rig.answer.name == ("cannot_tell" if day < 2 else "no" if day == 40 else "yes")


def test_labels_that_pause_and_then_come_together_are_all_judged(store):
    rig = Rig(store)
    rig.live(STEADY)
    rig.live(" " * 200, first=200)
    rig.run(3 * HOUR)
    assert rig.answer.name == "cannot_tell"
    for referral in reversed(range(200, 400)):
        rig.label(f"r{referral}", STEADY[referral - 200])
        if referral % 50 == 0:
            counts = rig.run(seconds=5)
    assert (counts.judged, counts.late_labels) == (400, 0)
