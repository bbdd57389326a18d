import random

from streams.kafka.topics import Partition
from streams.monitoring.join.label_wait import WAITS
from streams.ordering import tie_break
from tests.streams.monitoring.rig import AN_HOUR, DAY, HOUR, START, TOPICS, Rig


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
    rig.predict(0)
    rig.outcomes("a" * 50, first=1)
    assert rig.run(HOUR / 2).judged == 0
    assert rig.run(2 * HOUR).judged == 50


def test_in_the_first_two_weeks_many_missing_labels_are_waited_for():
    rig = Rig()
    for referral in range(10):
        rig.predict(referral)
    rig.outcomes("a" * 40, first=10)
    assert rig.run(13 * DAY).judged == 0
    assert rig.store.state().join.held_up.until is None
    assert rig.run(2 * DAY).judged == 40


def test_a_clinic_learns_to_wait_for_its_slow_overrides():
    rig = Rig()
    for referral in range(100):
        rig.predict(referral)
        rig.label(referral, "a", at=START + (2 * DAY if referral % 5 == 0 else 60))
    rig.now += 20 * DAY
    rig.predict(100)
    rig.run()
    held_up = rig.store.state().join.held_up
    assert 3 * DAY <= held_up.until - held_up.predicted_at <= 3 * DAY * WAITS[1] / WAITS[0]


def test_cancelled_referrals_do_not_count_as_missing_labels():
    rig = Rig()
    for referral in range(11):
        rig.predict(referral)
    rig.run()
    for referral in range(10):
        rig.send(TOPICS.predictions, {"referral_id": referral, "cancelled": True})
    rig.outcomes("a" * 40, first=11)
    assert rig.run(3 * HOUR).judged == 40
