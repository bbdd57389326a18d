"""Judges a log of predictions and labels as the live monitor would have, all at once."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from schemas import DriftEvent, Scale
from streams.monitoring.outcomes import Outcomes
from streams.monitoring.patience import Patience, Times
from streams.monitoring.rules import MonitorRules
from streams.monitoring.watch import Moment, Watch
from streams.ordering import tie_break

# The clock moves through the log in this many steps. They matter only to a learned wait.
CLOCK_STEPS = 400
QUEUE_WINDOW = 8192
OUTCOMES_AT_ONCE = 65_536
UNLABELLED = -1

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class ModelLog:
    """One version's predictions. `rows` are their rows in the whole log, ascending."""

    version: str
    scale: Scale
    rows: Rows
    probabilities: NDArray[np.float64]
    labels: NDArray[np.int64]  # a class's index, or UNLABELLED


@dataclass(frozen=True)
class Log:
    referral_ids: Sequence[str]
    received_at: Times | None
    labelled_at: Times | None  # NaN where a row does not say
    models: list[ModelLog]


@dataclass
class Findings:
    events: list[DriftEvent] = field(default_factory=list)
    judged: int = 0
    errors: int = 0
    waiting: int = 0  # in the queue when the log ends
    late_labels: int = 0


def judge_log(log: Log, rules: MonitorRules) -> Findings:
    size = len(log.referral_ids)
    predicted, labelled = np.zeros(size, bool), np.zeros(size, bool)
    for model in log.models:
        predicted[model.rows], labelled[model.rows] = True, model.labels != UNLABELLED
    queue = _queue_of(log, predicted)
    received_at = np.full(size, np.nan) if log.received_at is None else log.received_at

    findings, in_time, known_at = Findings(), labelled[queue], received_at
    if log.received_at is not None and log.labelled_at is not None:
        known_at = np.where(labelled, np.fmax(log.labelled_at, received_at), np.nan)
        in_time = _wait_for_labels(received_at[queue], known_at[queue], rules)
        findings.waiting = len(queue) - len(in_time)
        findings.late_labels = int(labelled[queue[: len(in_time)]].sum() - in_time.sum())
    judged = queue[: len(in_time)][in_time]
    judged_at = np.nan_to_num(np.fmax.accumulate(known_at[judged]), nan=time.time())

    def moment(turns: Rows, outcome: int) -> Moment:
        turn = turns[outcome]
        return Moment(log.referral_ids[int(judged[turn])], float(judged_at[turn]))

    for model in log.models:
        own_row = np.full(size, -1)
        own_row[model.rows] = np.arange(len(model.rows))
        own_turns = np.flatnonzero(own_row[judged] >= 0)
        watch = Watch(model.version, model.scale, rules)
        for start in range(0, len(own_turns), OUTCOMES_AT_ONCE):
            turns = own_turns[start : start + OUTCOMES_AT_ONCE]
            rows = judged[turns]
            own = own_row[rows]
            outcomes = Outcomes(model.probabilities[own], model.labels[own], received_at[rows])
            findings.events += watch.judge(outcomes, partial(moment, turns))
            findings.judged += len(outcomes)
            findings.errors += int(outcomes.wrong.sum())
    findings.events.sort(key=lambda event: event.raised_at)
    return findings


def _queue_of(log: Log, predicted: NDArray[np.bool_]) -> Rows:
    if log.received_at is None:
        return np.flatnonzero(predicted)
    ties = np.fromiter(map(tie_break, log.referral_ids), np.uint64, len(predicted))
    order = np.lexsort((ties, log.received_at))
    return order[predicted[order]]


def _wait_for_labels(
    received_at: Times, labelled_at: Times, rules: MonitorRules
) -> NDArray[np.bool_]:
    """For each referral that has its turn before the log ends, whether its label was in time."""
    arrivals = np.argsort(labelled_at)[: np.count_nonzero(~np.isnan(labelled_at))]
    arrived_at = labelled_at[arrivals]
    times = np.sort(np.concatenate([received_at, arrived_at]))
    patience, in_time = Patience(), np.zeros(len(received_at), bool)
    passed = seen = matched = 0
    for clock in np.unique(times[:: -max(1, len(times) // CLOCK_STEPS)]).tolist():
        new_seen = int(np.searchsorted(received_at, clock, "right"))
        new_matched = int(np.searchsorted(arrived_at, clock, "right"))
        patience.note_predictions(received_at[seen:new_seen])
        now_labelled = received_at[arrivals[matched:new_matched]]
        patience.note_labels(now_labelled, arrived_at[matched:new_matched])
        patience.note_settled(now_labelled)
        seen, matched = new_seen, new_matched
        while passed < seen:
            window = slice(passed, min(seen, passed + QUEUE_WINDOW))
            known = np.where(labelled_at[window] <= clock, labelled_at[window], np.nan)
            turns = patience.turns(received_at[window], known, rules.label_wait, clock)
            in_time[passed : passed + turns.passed] = turns.in_time
            passed += turns.passed
            if passed < window.stop:
                break
    return in_time[:passed]
