import numpy as np
import pytest

from schemas import Scale
from streams.monitoring.drift.model import Model, Moment
from streams.monitoring.drift.model_monitor import ModelMonitor
from streams.monitoring.notes.notes import Notes
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.state import ModelFindings
from tests.streams.monitoring.outcomes import outcomes_of

MODEL = Model("v1", Scale.of("1234"), 1000, ["site = north", "site = south"])
SIZE = 8000


class Stream:
    """A calibrated model, until a test changes the labels or the probabilities."""

    def __init__(self):
        self.chance = np.random.default_rng(0)
        self.rows = self.chance.dirichlet([0.4] * 4, SIZE)
        self.labels = self.chance.multinomial(1, self.rows).argmax(axis=1)
        self.groups = 1 + (self.chance.random((SIZE, 1)) < 0.1).astype(np.int16)

    def move(self, levels, start, end=SIZE, share=0.4, where=True):
        chosen = (self.chance.random(SIZE) < share) & where
        self.labels[start:end] = (self.labels + levels * chosen).clip(0, 3)[start:end]

    def sharpen(self):
        self.rows = self.rows**3 / (self.rows**3).sum(axis=1, keepdims=True)

    def events(self, batch=SIZE):
        times, snapshot, events = 1.7e9 + 600.0 * np.arange(SIZE), None, []
        columns = {"received_at": times, "unjudged": np.arange(SIZE) // 4, "groups": self.groups}
        outcomes = outcomes_of(self.rows, self.labels, **columns)
        findings = ModelFindings()
        for start in range(0, SIZE, batch):
            monitor = ModelMonitor(MODEL, MonitorRules(), findings, Notes(), snapshot)
            moments = [
                Moment(str(row), times[row]) for row in range(start, min(SIZE, start + batch))
            ]
            events += monitor.judge(outcomes[start : start + batch], moments.__getitem__, False)
            snapshot = monitor.snapshot()
        return [event for event in events if event.kind in ("real", "miscalibrated")]


@pytest.fixture
def stream():
    return Stream()


def story(events):
    return [(event.level, event.kind) for event in events]


def test_a_lasting_change_is_one_event_that_says_what_changed(stream):
    stream.move(-1, start=2000)
    (event,) = stream.events()
    assert story([event]) == [("drift", "real")]
    assert event.onset.position == pytest.approx(2000, abs=40)
    figures = event.figures
    assert figures.under_triage.observed > figures.under_triage.expected + 0.05
    assert sum(figures.under_triage.by_levels) == round(
        figures.under_triage.observed * figures.outcomes
    )
    assert f"{figures.observed:.0%} of {figures.outcomes} referrals were marked" in event.summary
    assert "more urgent" in event.summary
    assert figures.labelled_share == pytest.approx(0.8, abs=0.02)


def test_a_change_that_is_undone_is_resolved_and_the_monitor_goes_on(stream):
    stream.move(-1, start=2000, end=4000)
    stream.move(+1, start=6000)
    first, resolved, second = stream.events()
    assert [event.level for event in (first, resolved, second)] == ["drift", "resolved", "drift"]
    assert first.incident_id == resolved.incident_id != second.incident_id
    assert 4000 < resolved.position < 4400


def test_a_second_and_different_change_is_a_second_incident(stream):
    stream.move(-1, start=2000)
    stream.labels[5000:] = np.where(stream.chance.random(3000) < 0.4, 3, stream.labels[5000:])
    first, second = stream.events()
    assert (second.level, second.incident_id != first.incident_id) == ("drift", True)
    assert 5000 < second.position < 5100


def test_one_policy_giving_way_to_another_resolves_nothing(stream):
    stream.move(-1, start=2000, end=4000)
    stream.move(+1, start=4000, share=0.8)
    assert story(stream.events()) == [("drift", "real"), ("drift", "real")]


def test_a_model_that_never_fitted_is_miscalibrated_and_a_real_change_is_still_found(stream):
    stream.sharpen()
    stream.move(-1, start=3000)
    unfit, changed = stream.events()
    assert story([unfit, changed]) == [("drift", "miscalibrated"), ("drift", "real")]
    assert (unfit.onset.position, 3000 < changed.position < 3200) == (1, True)


def test_a_change_in_one_group_names_it(stream):
    stream.move(-3, start=2000, share=1, where=stream.groups[:, 0] == 2)
    (event,) = stream.events()
    assert event.group == "site = south"
    assert "in the group site = south" in event.summary


@pytest.mark.parametrize("batch", [37, 1000])
def test_batches_and_restarts_change_nothing(stream, batch):
    stream.sharpen()
    stream.move(-1, start=2500, end=5000)
    whole = stream.events()
    assert [event.level for event in whole] == ["drift", "drift", "resolved"]
    assert stream.events(batch) == whole


def test_a_change_soon_after_one_that_was_undone_is_real(stream):
    stream.move(-1, start=300, end=700)
    stream.move(-1, start=1500)
    assert story(stream.events()) == [("drift", "real"), ("resolved", "real"), ("drift", "real")]
