"""Judges a log of predictions and labels as the live monitor would have, all at once."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from schemas import DriftEvent
from schemas.events import NO_MODEL
from streams.monitoring.checks.warnings import Occasion
from streams.monitoring.drift.missing_labels import UNLABELLED
from streams.monitoring.drift.model import Model, Moment
from streams.monitoring.drift.outcomes import NOT_SUGGESTED, objects
from streams.monitoring.judging import Batch, Judging, Referrals
from streams.monitoring.notes.notes import Notes
from streams.monitoring.notes.showing import show_terms_in_history, show_terms_in_state, with_terms
from streams.monitoring.offline.log_notes import LogNotes
from streams.monitoring.offline.log_queue import LogQueue, Times
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.state import State, Version
from streams.monitoring.state.store import Changes, MemoryStore, Store
from streams.ordering import tie_break

TURNS_AT_ONCE = 65_536

RowNumbers = NDArray[np.intp]


@dataclass(frozen=True)
class ModelLog:
    """One version's predictions. `rows` are their rows in the whole log, ascending."""

    model: Model
    rows: RowNumbers
    probabilities: NDArray[np.float64]
    labels: NDArray[np.int64]  # a class's index, or UNLABELLED
    groups: NDArray[np.int16]
    suggested: NDArray[np.int64] | None = None  # a class's index, or NOT_SUGGESTED


@dataclass(frozen=True)
class Log:
    referral_ids: Sequence[str]
    received_at: Times | None
    labelled_at: Times | None  # NaN where a row does not say
    models: list[ModelLog]
    unanswered: RowNumbers  # the rows with no prediction
    texts: Sequence[str] | None = None


def judge_log(
    log: Log, rules: MonitorRules, signals: bool = False, store: Store | None = None
) -> tuple[list[DriftEvent], State]:
    """An empty `store` is left with what the console would need of a live monitor.

    It and the results are for showing, and have the terms in them.
    """
    ordered = _OrderedLog(log, rules)
    changes, events = Changes(ordered.state, ""), list(ordered.label_warnings())
    judging = Judging(
        store or MemoryStore(), changes, rules, ordered.notes, signals, store is not None
    )
    answered, passed = ordered.models >= 0, ordered.queue.passed
    for start in range(0, len(passed), TURNS_AT_ONCE):
        part = slice(start, start + TURNS_AT_ONCE)
        noted = ordered.batch(start + np.flatnonzero(answered[part]))
        events += judging.note_predictions(noted)
        if turns := passed[part].sum():
            is_all = turns == len(noted.received_at)
            events += judging.judge(
                noted if is_all else ordered.batch(start + np.flatnonzero(passed[part]))
            )
    show_terms_in_state(ordered.state, ordered.notes)
    for history in changes.histories.values():
        show_terms_in_history(history, ordered.notes)
    judging.store.commit(changes)
    events = [with_terms(event, ordered.notes) for event in events]
    return sorted(events, key=lambda event: event.raised_at), ordered.state


class _OrderedLog:
    """Its arrays have one item a referral, in the order of judging."""

    def __init__(self, log: Log, rules: MonitorRules) -> None:
        self._log, self._rules, size = log, rules, len(log.referral_ids)
        models, own_rows = np.full(size, -1), np.full(size, -1)
        labelled, overridden = np.zeros(size, bool), np.zeros(size, bool)
        for number, each in enumerate(log.models):
            models[each.rows], own_rows[each.rows] = number, np.arange(len(each.rows))
            labelled[each.rows] = each.labels != UNLABELLED
            overridden[each.rows] = each.labels != each.probabilities.argmax(axis=1)
        listed = models >= 0  # the rest repeat a referral
        listed[log.unanswered] = True
        order = _order_of(log)
        rows = order[listed[order]]
        self.models, self._own_rows = models[rows], own_rows[rows]
        self._ids = objects(log.referral_ids)[rows]
        self.notes = LogNotes([log.texts[row] for row in rows.tolist()]) if log.texts else Notes()

        self._received_at, times = np.full(len(rows), np.nan), None
        if log.received_at is not None:
            self._received_at = log.received_at[rows]
            if log.labelled_at is not None:
                times = self._received_at, np.fmax(log.labelled_at[rows], self._received_at)
        labels = labelled[rows], (labelled & overridden)[rows]
        self.queue = LogQueue(self.models >= 0, *labels, times, rules.label_wait)
        known_at = self.queue.turn_at if times else self._received_at
        end = max(self.queue.state.delays.heard_to, self._received_at.max(initial=0))
        self._times = np.nan_to_num(np.minimum(known_at, end or math.inf), nan=time.time())

        self.state = State(stepped_at=float(self._times.max(initial=0)), join=self.queue.state)
        for each in log.models:
            version = Version(each.model.scale.classes, groups=[*each.model.groups])
            self.state.versions.by_name[each.model.version] = version
        for number in self.models[self.models >= 0][-1:]:
            self.state.versions.latest = log.models[number].model.version

    def label_warnings(self) -> Iterator[DriftEvent]:
        answered = np.flatnonzero(self.models >= 0)
        judged = self.models[self.queue.passed & self.queue.in_time]
        places_of = cache(lambda number: np.flatnonzero(judged == number))
        for clock, counts in self.queue.progress():
            seen = counts.predictions - counts.manual_triage
            number = self.models[answered[seen - 1]] if seen else None
            version = NO_MODEL if number is None else self._log.models[number].model.version
            position = np.searchsorted(places_of(number), counts.passed - counts.passed_unlabelled)
            at = self._times[counts.predictions - 1] if math.isnan(clock) else clock
            waits = self._rules.label_wait, self.state.join.wait, clock
            yield from self.state.label_health.check(
                counts, *waits, Occasion(version, int(position), at)
            )

    def batch(self, turns: RowNumbers) -> Batch:
        by_model = []
        for number in np.unique(self.models[turns]).tolist():
            own, places = self._log.models[number], np.flatnonzero(self.models[turns] == number)
            rows = self._own_rows[turns[places]]
            labels = np.where(self.queue.in_time[turns[places]], own.labels[rows], UNLABELLED)
            suggested = (
                np.full(len(rows), NOT_SUGGESTED) if own.suggested is None else own.suggested[rows]
            )
            ids, as_times = self._ids[turns[places]], turns[places].astype(float)
            terms = np.empty(len(rows), object)
            terms.fill(())
            if self._log.texts:
                terms = objects(
                    self.notes.terms_of(self.notes.look_up(ids.tolist(), as_times.tolist()))
                )
            columns = own.probabilities[rows], labels, own.groups[rows], suggested
            by_model.append(Referrals(own.model, places, *columns, ids, as_times, terms))

        def moment(turn: int) -> Moment:
            return Moment(
                self._ids[turns[turn]], float(self._times[turns[turn]]), float(turns[turn])
            )

        return Batch(by_model, self._received_at[turns], np.full(len(turns), np.nan), moment)


def _order_of(log: Log) -> RowNumbers:
    if log.received_at is None:
        return np.arange(len(log.referral_ids))
    ties = np.fromiter(map(tie_break, log.referral_ids), np.uint64, len(log.referral_ids))
    return np.lexsort((ties, log.received_at))
