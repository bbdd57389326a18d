"""A calibrated score for a condition that 3% have, under each habit of labelling."""

import numpy as np
import pytest

from schemas import Scale, time_at
from streams.monitoring.drift.missing_labels import UNLABELLED, uses_of
from streams.monitoring.drift.model import Model
from streams.monitoring.offline.log_monitor import Log, ModelLog, judge_log
from streams.monitoring.rules import MonitorRules
from tests.streams.monitoring.rig import DAY, HOUR, START, STEADY, TOPICS, Rig

SIZE, CHANGE = 13_000, 6000
RECEIVED_AT = START + np.arange(SIZE) * 180 * DAY / SIZE


def rare(rise=1):
    chance = np.random.default_rng(3)
    scores = 1 / (1 + np.exp(4.3 - 1.5 * chance.normal(size=SIZE)))
    labels = chance.random(SIZE) >= scores * np.where(np.arange(SIZE) < CHANGE, 1, rise)
    return np.column_stack([scores, 1 - scores]), labels.astype(int)


def judged(rows, labels, labelled_at):
    known = np.where(labelled_at <= RECEIVED_AT[-1], labels, UNLABELLED)
    model, numbers = Model("v1", Scale.of("ab"), None, []), np.arange(SIZE)
    own = ModelLog(model, numbers, rows, known, np.zeros((SIZE, 0), np.int16))
    log = Log(list(map(str, numbers)), RECEIVED_AT, labelled_at, [own], numbers[:0])
    events, state = judge_log(log, MonitorRules())
    return events, state.counts


def labelled_at(habit, rows, labels):
    soon, lot = RECEIVED_AT + HOUR, np.random.default_rng(4).random(SIZE)
    return {
        "follow-up": np.where(labels == 0, soon, RECEIVED_AT + 60 * DAY),
        "only overrides": np.where(labels != rows.argmax(axis=1), soon, np.nan),
        "a sample": np.where(lot < 0.4, soon, np.nan),
    }[habit]


@pytest.mark.parametrize("habit", ["follow-up", "only overrides", "a sample"])
def test_a_steady_model_has_no_incident_and_true_figures(habit):
    rows, labels = rare()
    events, counts = judged(rows, labels, labelled_at(habit, rows, labels))
    assert [event.level for event in events if event.kind != "labels"] == []
    assert "label_coverage" in {event.detector for event in events}
    assert counts.errors / counts.judged == pytest.approx(
        (labels != rows.argmax(axis=1)).mean(), abs=0.005
    )
    assert bool(counts.assumed_agreed) == (habit != "a sample")


@pytest.mark.parametrize("habit", ["follow-up", "only overrides", "a sample"])
def test_a_real_rise_is_still_found(habit):
    rows, labels = rare(rise=4)
    events, _ = judged(rows, labels, labelled_at(habit, rows, labels))
    (incident,) = [event for event in events if event.level == "drift"]
    assert time_at(RECEIVED_AT[CHANGE]) < incident.raised_at < time_at(RECEIVED_AT[CHANGE + 1000])


def test_the_uses_do_not_depend_on_batches():
    rows, labels = rare()
    labels = np.where(labels != rows.argmax(axis=1), labels, UNLABELLED)
    first, _, habit = uses_of(rows[:777], labels[:777], [])
    rest, _, _ = uses_of(rows[777:], labels[777:], habit)
    assert [*first, *rest] == uses_of(rows, labels, [])[0].tolist()


def test_silence_resolves_no_incident_where_only_overrides_are_labelled():
    rig, usual = Rig(), STEADY.replace("a", " ")
    rig.live(usual * 2 + "b " * 100 + " " * 400 + "b " * 20)
    incidents = [step for step in rig.story if step[1] == "real" and step[0] != "warning"]
    assert incidents == [("drift", "real")]
    rig.live(usual * 3, first=2000)
    assert ("resolved", "real") in rig.story


def test_overrides_that_go_missing_resolve_no_incident():
    rig = Rig()
    rig.live(STEADY + "ab" * 100 + "a " * 200)
    assert [event["level"] for event in rig.read(TOPICS.drift) if event["kind"] == "real"] == [
        "drift"
    ]


def test_overrides_that_are_no_longer_sent_are_a_warning_until_they_are():
    rig = Rig()
    rig.live(STEADY + "aa " * 100)
    assert [reason.cause for reason in rig.answer.reasons] == ["missing_overrides"]
    rig.live(STEADY, first=1000)
    assert rig.answer.name == "yes"


@pytest.mark.parametrize("seed", range(8))
def test_a_site_that_stops_sending_confirmations_gets_no_incident(seed):
    chance = np.random.default_rng(seed)
    rows = chance.dirichlet([0.3] * 2, SIZE)
    labels = chance.multinomial(1, rows).argmax(axis=1)
    is_sent = (np.arange(SIZE) < CHANGE) | (labels != rows.argmax(axis=1))
    events, _ = judged(rows, labels, np.where(is_sent, RECEIVED_AT + HOUR, np.nan))
    assert [event.detector for event in events] == ["label_coverage"]
