"""Judges a log of predictions and labels as the live monitor would have, all at once."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from schemas import DriftEvent
from schemas.events import NO_MODEL
from streams.monitoring.checks.warnings import Occasion
from streams.monitoring.drift.model_monitor import Model, Moment
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.judging import Judging
from streams.monitoring.offline.log_clock import LogClock, Queue, Times
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.counts import Counts
from streams.monitoring.state.state import JoinState, State, Version
from streams.monitoring.state.store import Changes, MemoryStore, Store
from streams.ordering import tie_break

OUTCOMES_AT_ONCE = 65_536
UNLABELLED = -1

RowNumbers = NDArray[np.intp]


@dataclass(frozen=True)
class ModelLog:
    """One version's predictions. `rows` are their rows in the whole log, ascending."""

    model: Model
    rows: RowNumbers
    probabilities: NDArray[np.float64]
    labels: NDArray[np.int64]  # a class's index, or UNLABELLED
    groups: NDArray[np.int16]


@dataclass(frozen=True)
class Log:
    referral_ids: Sequence[str]
    received_at: Times | None
    labelled_at: Times | None  # NaN where a row does not say
    models: list[ModelLog]
    unanswered: RowNumbers  # the rows with no prediction


def judge_log(
    log: Log, rules: MonitorRules, signals: bool = False, store: Store | None = None
) -> tuple[list[DriftEvent], Counts]:
    """An empty `store` is left with what the console would need of a live monitor."""
    ordered = _OrderedLog(log, rules)
    changes, events = Changes(ordered.state, ""), list(ordered.label_warnings())
    judging = Judging(store or MemoryStore(), changes, rules, signals, store is not None)
    for number, model_log in enumerate(log.models):
        events += ordered.judge(number, model_log, judging)
    judging.store.commit(changes)
    return sorted(events, key=lambda event: (event.raised_at, event.position)), ordered.state.counts


class _OrderedLog:
    """Its arrays have one item a referral, in the order of judging."""

    def __init__(self, log: Log, rules: MonitorRules) -> None:
        self._log, size = log, len(log.referral_ids)
        models, own_rows, labelled = np.full(size, -1), np.full(size, -1), np.zeros(size, bool)
        for number, each in enumerate(log.models):
            models[each.rows], own_rows[each.rows] = number, np.arange(len(each.rows))
            labelled[each.rows] = each.labels != UNLABELLED
        listed = models >= 0  # the rest repeat a referral
        listed[log.unanswered] = True
        order = _order_of(log)
        self._rows = rows = order[listed[order]]
        self._models, self._own_rows = models[rows], own_rows[rows]

        numbers, first_turns = np.unique(self._models, return_index=True)
        self._latest_start = int(first_turns[numbers >= 0].max(initial=0))

        self._received_at = np.full(len(rows), np.nan)
        labelled_at = None
        if log.received_at is not None:
            self._received_at = log.received_at[rows]
            if log.labelled_at is not None:
                labelled_at = np.fmax(log.labelled_at[rows], self._received_at)
        queue = Queue(self._models >= 0, labelled[rows], self._received_at, labelled_at)
        clock = LogClock(queue, rules.label_wait)
        self._readings = list(clock.run())
        self.state, self._judged = State(join=JoinState(clock.counts, clock.delays)), clock.judged
        if clock.delays.faded_at:
            self.state.join.wait = clock.delays.usual_wait(rules.label_wait)
        known_at = self._received_at if labelled_at is None else labelled_at
        known_at = np.where(self._judged, known_at, self._received_at)
        self._times = np.nan_to_num(np.fmax.accumulate(known_at), nan=time.time())
        self.state.stepped_at = float(self._times.max(initial=0))
        for number in self._models[self._models >= 0][-1:]:
            self.state.versions.latest = log.models[number].model.version

    def label_warnings(self) -> Iterator[DriftEvent]:
        for result, passed, seen, clock in self._readings:
            number = int(self._models[:seen].max(initial=-1))
            version = self._log.models[number].model.version if number >= 0 else NO_MODEL
            position = int((self._judged & (self._models == number))[:passed].sum())
            at = self._times[seen - 1] if np.isnan(clock) else clock
            yield from self.state.label_health.warnings.update(
                result, Occasion(version, position, at)
            )

    def judge(self, number: int, own: ModelLog, judging: Judging) -> Iterator[DriftEvent]:
        model, predicted = own.model, np.flatnonzero(self._models == number)
        judged = predicted[self._judged[predicted]]
        version = Version(model.scale.classes, groups=[*model.groups])
        self.state.versions.by_name[model.version] = version
        # A log has no record of promotions, but a model that stops before another starts is gone.
        version.retired = self._latest_start > int(predicted.max(initial=0))
        unjudged = np.cumsum(~self._judged & (self._models >= 0), dtype=np.int64)

        def occasion(turns: RowNumbers, row: int) -> Occasion:
            position = int(np.searchsorted(judged, turns[row], "right"))
            return Occasion(model.version, position, float(self._times[turns[row]]))

        def moment(turns: RowNumbers, row: int) -> Moment:
            referral_id = self._log.referral_ids[int(self._rows[turns[row]])]
            return Moment(referral_id, float(self._times[turns[row]]))

        in_order = own.probabilities[self._own_rows[predicted]]
        yield from judging.note_predictions(model, in_order, partial(occasion, predicted))
        for start in range(0, len(judged), OUTCOMES_AT_ONCE):
            turns = judged[start : start + OUTCOMES_AT_ONCE]
            rows = self._own_rows[turns]
            outcomes = Outcomes(
                own.probabilities[rows],
                own.labels[rows],
                self._received_at[turns],
                unjudged[turns],
                own.groups[rows],
            )
            yield from judging.judge(model, outcomes, partial(moment, turns))


def _order_of(log: Log) -> RowNumbers:
    if log.received_at is None:
        return np.arange(len(log.referral_ids))
    ties = np.fromiter(map(tie_break, log.referral_ids), np.uint64, len(log.referral_ids))
    return np.lexsort((ties, log.received_at))
