"""A score for an outcome that 3% have, and incidents that mean what they say."""

import numpy as np
import pytest
from scipy.special import expit, logit

from streams.monitoring.state.store import MemoryStore
from tests.streams.monitoring.logs import CHANGE, Clinic, events_of, incidents_among, rare_outcome

SEEDS = range(10)


def story(events):
    return [(event.level, event.kind) for event in events]


def in_nine_of_ten(is_right):
    return sum(map(is_right, SEEDS)) >= 9


def test_a_doubling_stays_open():
    def is_right(seed):
        events = incidents_among(events_of(*rare_outcome(seed, rise=2)))
        return story(events) == [("drift", "real")]

    assert in_nine_of_ten(is_right)


@pytest.mark.parametrize(("rise", "within"), [(0, 1000), (0.5, 10_000)])
def test_fewer_positives_are_said(rise, within):
    def is_right(seed):
        said = [e for e in events_of(*rare_outcome(seed, rise=rise)) if e.detector == "rare_label"]
        return bool(said) and 0 < said[0].position - CHANGE < within

    assert in_nine_of_ten(is_right)


def test_no_sentence_compares_nothing_with_nothing():
    for event in events_of(*rare_outcome(0, rise=0)):
        assert " 0%" not in event.summary


def test_before_a_doubling_is_a_long_time_at_the_old_rate():
    for seed in range(4):
        store = MemoryStore()
        events_of(*rare_outcome(seed, rise=2), store=store)
        record = store.history("v1").incidents[0]
        before, after = record.before.overall, record.after.overall
        assert 2000 <= before.outcomes <= CHANGE + 1000
        assert 1 - after.accuracy > 1.3 * (1 - before.accuracy)


def test_class_weights_are_miscalibration_and_nothing_else():
    def is_right(seed):
        rows, labels = rare_outcome(seed)
        weighted = expit(0.7 * logit(rows[:, 1]) + 1.8)
        events = events_of(np.column_stack([1 - weighted, weighted]), labels)
        return story(events) == [("drift", "miscalibrated")]

    assert in_nine_of_ten(is_right)


def test_a_model_that_doubts_too_much_is_told_from_clinicians_who_copy_it():
    clinic = Clinic(3000)
    timid = clinic.rows**0.3 / (clinic.rows**0.3).sum(axis=1, keepdims=True)
    assert story(events_of(timid, clinic.labels)) == [("drift", "miscalibrated")]
    copied = np.where(clinic.chance.random(3000) < 0.7, clinic.rows.argmax(axis=1), clinic.labels)
    assert [event.detector for event in events_of(clinic.rows, copied)] == ["agreement"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (([0] * 9 + [1]) * 20 + [1] * 1000, [("drift", "real")]),
        (([1] + [0] * 9) * 20 + [1] * 1000, [("drift", "real")]),
        ([1] * 200 + [0] * 200, [("drift", "miscalibrated"), ("resolved", "miscalibrated")]),
    ],
)
@pytest.mark.parametrize("detectors", [("betting", "cddm"), ("betting", "cddm", "hddm_a", "rddm")])
def test_a_constant_confidence(labels, expected, detectors):
    rows = np.tile([0.9, 0.1], (len(labels), 1))
    events = events_of(rows, np.array(labels), alarm_detectors=detectors)
    assert story(incidents_among(events)) == expected


def test_a_change_that_has_only_shrunk_is_not_over():
    clinic = Clinic(6000)
    shares = np.repeat([0, 0.9, 0.2], 2000)
    clinic.labels[clinic.chance.random(6000) < shares] = 0
    assert story(incidents_among(events_of(clinic.rows, clinic.labels))) == [("drift", "real")]


def test_a_false_incident_resolves_by_itself_and_hides_no_later_change():
    clinic = Clinic(6000)
    clinic.labels[2000:2012] = clinic.rows[2000:2012].argmin(axis=1)
    clinic.labels[4500:][clinic.chance.random(1500) < 0.2] = 0
    false, resolved, real = incidents_among(events_of(clinic.rows, clinic.labels))
    assert (resolved.incident_id, real.level) == (false.incident_id, "drift")
    assert resolved.position < 4000 < 4500 < real.position < 4700
