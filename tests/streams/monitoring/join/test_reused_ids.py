from datetime import timedelta

import pytest

from tests.streams.monitoring.rig import DAY, STEADY, TOPICS, Rig

SAYS_B = {"a": 0.1, "b": 0.9}


@pytest.mark.parametrize("label_first", [False, True])
def test_an_id_that_comes_again_after_months_is_a_new_referral(store, label_first):
    rig = Rig(store)
    rig.live("a")
    rig.now += 60 * DAY
    steps = [lambda: rig.predict("r0", rig.now, probabilities=SAYS_B), lambda: rig.label("r0", "b")]
    for step in steps[:: -1 if label_first else 1]:
        step()
        counts = rig.run()
    assert (counts.predictions, counts.labels, counts.judged, counts.errors) == (2, 2, 2, 0)
    assert counts.reused_ids == 1


def test_the_new_referral_does_not_inherit_the_old_ones_label(store):
    rig = Rig(store)
    rig.live("a")
    rig.now += 60 * DAY
    counts = rig.live(" ", probabilities=SAYS_B)
    assert (counts.judged, counts.waiting) == (1, 1)


def test_a_backlog_does_not_give_the_old_referral_the_new_ones_label(store):
    rig = Rig(store)
    rig.predict("r0", rig.now)
    rig.predict("other", rig.now + DAY, at=rig.now + DAY)
    first = rig.logs[TOPICS.predictions, 0][:]
    rig.now += 60 * DAY
    rig.predict("r0", rig.now, probabilities=SAYS_B)
    rig.label("r0", "b")
    for _ in range(3):
        rig.now += 10
        rig.deliver(first + rig.logs[TOPICS.labels, 0])
    assert rig.run().errors == 0


def test_a_counter_that_is_reset_within_days_is_a_warning():
    rig = Rig()
    rig.live(STEADY)
    rig.live(STEADY[3:])
    assert [reason.cause for reason in rig.answer.reasons] == ["reused_ids"]


@pytest.mark.parametrize("labels_first", [False, True])
def test_a_backlog_judges_every_use_of_an_id_with_its_own_label(store, labels_first):
    rig = Rig(store)
    for use in range(3):
        for number in range(30):
            rig.now += DAY
            rig.predict(f"r{number}", rig.now, **({"probabilities": SAYS_B} if use == 1 else {}))
            rig.label(f"r{number}", "b" if use == 1 else "a")
    rig.deliver(rig.logs[TOPICS.labels if labels_first else TOPICS.predictions, 0])
    counts = rig.run()
    assert (counts.labels, counts.judged, counts.errors, counts.reused_ids) == (90, 90, 0, 60)
    assert (counts.changed_after_turn, counts.waiting, rig.story) == (0, 0, [])


@pytest.mark.parametrize(("waited", "errors", "changed"), [(True, 1, 0), (False, 0, 1)])
def test_a_correction_weeks_later_is_still_a_correction(waited, errors, changed):
    rig = Rig(label_wait=timedelta(days=30))
    rig.live(" " * waited + "a")
    rig.now += 20 * DAY
    rig.label(f"r{int(waited)}", "b")
    counts = rig.run(20 * DAY)
    assert (counts.judged, counts.errors, counts.changed_after_turn) == (1, errors, changed)
