from datetime import timedelta

import numpy as np
import pytest

from schemas import Scale
from streams.monitoring.detector_list import DETECTORS
from streams.monitoring.drift.missing_labels import UNLABELLED
from streams.monitoring.drift.model import Model
from streams.monitoring.offline.log_monitor import Log, ModelLog, judge_log
from streams.monitoring.rules import MonitorRules
from tests.streams.monitoring.rig import DAY, HOUR, START, TOPICS, Rig


def log_of(labels, received_at=None, labelled_at=None):
    rows, model = np.arange(len(labels)), Model("v1", Scale.of("ab"), None, [])
    probabilities, groups = np.tile([0.9, 0.1], (len(rows), 1)), np.zeros((len(rows), 0), np.int16)
    models = [ModelLog(model, rows, probabilities, labels, groups)]
    return Log(list(map(str, rows)), received_at, labelled_at, models, rows[:0])


def test_a_log_gives_the_live_monitors_counts_and_events():
    chance, wait = np.random.default_rng(0), timedelta(hours=5)
    labels = (chance.random(900) < np.repeat([0.1, 0.9], 450)).astype(int)
    labels[chance.random(900) < 0.1] = UNLABELLED
    received_at = START + np.arange(900) // 30 * DAY
    labelled_at = received_at + chance.exponential(2 * HOUR, 900)
    events, state = judge_log(
        log_of(labels, received_at, labelled_at), MonitorRules(label_wait=wait), signals=True
    )

    rig = Rig(label_wait=wait)
    for row, label in enumerate(labels):
        rig.predict(row, received=received_at[row], at=received_at[row])
        if label != UNLABELLED:
            rig.label(row, "ab"[label], at=labelled_at[row])
    rig.now = float(labelled_at[labels != UNLABELLED].max())
    counts = rig.run(seconds=4)

    assert (state.counts.judged, state.counts.errors) == (counts.judged, counts.errors)
    assert (state.counts.late_labels, state.counts.waiting) == (counts.late_labels, counts.waiting)
    live = rig.read(TOPICS.drift) + rig.read(TOPICS.drift_signals)
    assert {(e.event_id, e.summary) for e in events if e.kind == "real"} == {
        (e["event_id"], e["summary"]) for e in live if e["kind"] == "real"
    }
    assert state.counts.late_labels
    assert events


def test_history_published_events_and_counts_agree_when_every_detector_fires(store):
    labels = "aaaaaaaaab" * 20 + "b" * 200
    log = log_of(np.array(list(map("ab".index, labels))), START - DAY + np.arange(400))
    history, state = judge_log(log, MonitorRules(), signals=True)

    rig = Rig(store)
    for first in range(0, 400, 80):
        rig.outcomes(labels[first : first + 80], first)
        counts = rig.run()

    published = rig.read(TOPICS.drift) + rig.read(TOPICS.drift_signals)
    assert all(map(rig.drifts, DETECTORS))
    assert sorted((e["event_id"], e["position"], e["summary"]) for e in published) == sorted(
        (e.event_id, e.position, e.summary) for e in history
    )
    assert (
        (counts.judged, counts.errors) == (state.counts.judged, state.counts.errors) == (400, 220)
    )
    (still_open,) = store.state().open_incidents
    assert [still_open.event_id] == [event["event_id"] for event in rig.read(TOPICS.drift)]


def test_without_label_times_unlabelled_rows_are_skipped():
    _, state = judge_log(log_of(np.array([0, UNLABELLED, 1])), MonitorRules())
    assert (state.counts.judged, state.counts.errors, state.counts.waiting) == (2, 1, 0)


@pytest.mark.parametrize("override_delay", [2 * DAY, None], ids=["two days", "weekly"])
def test_overrides_that_come_late_raise_no_incident(override_delay):
    chance = np.random.default_rng(1)
    labels = (chance.random(20_000) < 0.1).astype(int)
    received_at = START + np.sort(chance.random(20_000)) * 100 * DAY
    overridden_at = (received_at // (7 * DAY) + 1) * 7 * DAY
    if override_delay:
        overridden_at = received_at + override_delay
    labelled_at = np.where(labels, overridden_at, received_at + 600)
    events, state = judge_log(log_of(labels, received_at, labelled_at), MonitorRules())
    assert not [event for event in events if event.level == "drift" and event.incident_id]
    assert state.counts.judged > 19_700
