"""Hands referrals, in their order, to the checks of their model, live or from a file."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from schemas import DriftEvent, time_at
from streams.monitoring.checks.warnings import Occasion
from streams.monitoring.drift.event_ids import stable_id
from streams.monitoring.drift.missing_labels import AS_AGREED, LEFT_OUT, UNLABELLED, uses_of
from streams.monitoring.drift.model import Model, Moment
from streams.monitoring.drift.model_monitor import LIMIT_DETECTOR, ModelMonitor, without_referrals
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.drift.subgroups import blind_among
from streams.monitoring.history.model_history import ModelHistory
from streams.monitoring.notes.notes import Notes
from streams.monitoring.replacement import replacements_among
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.state import ModelFindings
from streams.monitoring.state.store import Changes, Store
from streams.monitoring.versions import Handover


@dataclass(frozen=True)
class Referrals:
    """One model's part of a batch of turns."""

    model: Model
    turns: NDArray[np.intp]  # their places in the batch
    probabilities: NDArray[np.float64]
    labels: NDArray[np.int64]  # a class's index, or UNLABELLED
    # The rest are as in `Outcomes`.
    groups: NDArray[np.int16]
    suggested: NDArray[np.int64]
    referral_ids: NDArray[np.object_]
    revised_at: NDArray[np.float64]
    terms: NDArray[np.object_]

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> Self:
        model, *columns = vars(self).values()
        return type(self)(model, *(column[rows] for column in columns))


@dataclass(frozen=True)
class Batch:
    """Turns, in order. Each array has one item a turn."""

    by_model: Sequence[Referrals]
    received_at: NDArray[np.float64]
    late_from: NDArray[np.float64]  # see `Turn`
    moment_of: Callable[[int], Moment]


@dataclass(frozen=True)
class Judging:
    store: Store
    changes: Changes
    rules: MonitorRules
    notes: Notes
    signals: bool = True
    keeps_history: bool = True

    def note_predictions(self, batch: Batch) -> Iterator[DriftEvent]:
        for own in batch.by_model:
            occasion = partial(self._occasion, own, own.labels != UNLABELLED, batch=batch)
            health = self._findings(own.model).health
            found = health.note_predictions(
                own.probabilities, own.model.scale, self.notes, occasion
            )
            yield from self._remembering(list(found))

    def judge(self, batch: Batch) -> list[DriftEvent]:
        """The events do not depend on how the turns are divided into batches."""
        models = np.zeros(len(batch.received_at), np.intp)
        for number, own in enumerate(batch.by_model):
            models[own.turns] = number
        rest = {own.model.version: own for own in batch.by_model}
        versions, events = self.changes.state.versions, list[tuple[int, DriftEvent]]()
        for turn, name, successor in replacements_among(
            versions, [*rest], models, batch.received_at
        ):
            if name in rest:
                before = int(np.searchsorted(rest[name].turns, turn))
                events += self._judge(rest[name][:before], batch)
                rest[name] = rest[name][before:]
            referral_id, at, _ = batch.moment_of(turn)
            handover = Handover(name, successor, referral_id, time_at(at))
            events += [(turn, event) for event in self.restate(handover)]
        for own in rest.values():
            events += self._judge(own, batch)
        return [event for _, event in sorted(events, key=lambda each: each[0])]

    def restate(self, handover: Handover) -> Iterator[DriftEvent]:
        """Close a replaced model's incidents and warnings of harm, or reopen them if it is back."""
        name, successor, cause, at = handover
        summary = f"Model {successor} has taken over from {name}."
        closing = {
            "level": "resolved",
            "summary": summary,
            "withheld": (),
            "taken_over_by": successor,
        }
        findings = self.changes.state.findings
        warnings = map(DriftEvent.decode, findings.of(name).health.warnings.open.values())
        for opening in (*findings.openings([name]), *(w for w in warnings if w.kind == "degraded")):
            update = {"event_id": stable_id(opening.incident_id, cause), "raised_at": at}
            yield opening.model_copy(update=update | closing if successor else update)

    def forget(self, referral_ids: Collection[str]) -> None:
        """An open incident names the referral that tipped it, and a history or memory several."""
        for name, findings in self.changes.state.findings.by_version.items():
            for incident in findings.incidents.values():
                if (event := DriftEvent.decode(incident.opening)).referral_id in referral_ids:
                    incident.opening = event.model_copy(update={"referral_id": None}).to_store()
            if findings.judged:
                self.changes.history(name, self.store).forget(referral_ids)
                if memory := self._memory(name):
                    self.changes.memories[name] = without_referrals(memory, referral_ids)

    def drop(self, versions: Collection[str]) -> None:
        self.changes.dropped_versions += versions
        for name in versions:
            self.changes.state.findings.by_version.pop(name, None)
            self.changes.histories.pop(name, None)

    def _judge(self, own: Referrals, batch: Batch) -> list[tuple[int, DriftEvent]]:
        """Choose the referrals that can be judged fairly. Each event comes with its turn."""
        findings, counts = self._findings(own.model), self.changes.state.findings.counts
        counts.set_aside += int((own.labels != UNLABELLED).sum())
        # One from before the last change would be taken for the state of things since.
        own = own[~(batch.late_from[own.turns] < (findings.steady_since or -math.inf))]
        uses, vanished, findings.label_habit = uses_of(
            own.probabilities, own.labels, findings.label_habit
        )
        missing, used = own.labels == UNLABELLED, uses != LEFT_OUT
        outcomes = Outcomes(
            own.probabilities,
            np.where(missing, own.probabilities.argmax(axis=1), own.labels),
            batch.received_at[own.turns],
            findings.unlabelled + np.cumsum(missing),
            own.groups,
            uses == AS_AGREED,
            ~np.isnan(batch.late_from[own.turns]),
            own.suggested,
            own.referral_ids,
            own.revised_at,
            own.terms,
        )[used]
        findings.unlabelled += int(missing.sum())
        counts.assumed_agreed += int(outcomes.assumed.sum())
        counts.set_aside -= int((~outcomes.assumed).sum())
        events: list[tuple[int, DriftEvent]] = []
        for row, result in findings.health.changes_in_overrides(vanished):
            warned = findings.health.warnings.update(result, self._occasion(own, used, row, batch))
            events += [(own.turns[row], event) for event in warned]
        if not used.any():
            findings.unchecked += len(used)
            return events
        findings.unchecked = int(used[::-1].argmax())
        return events + self._detect(own.model, outcomes, own.turns[used], batch)

    def _occasion(
        self, own: Referrals, counted: NDArray[np.bool_], row: int, batch: Batch
    ) -> Occasion:
        position = self._findings(own.model).judged + int(counted[: row + 1].sum())
        return Occasion(own.model.version, position, *batch.moment_of(own.turns[row])[1:])

    def _detect(
        self, model: Model, outcomes: Outcomes, turns: NDArray[np.intp], batch: Batch
    ) -> list[tuple[int, DriftEvent]]:
        findings, changes = self._findings(model), self.changes
        name, first = model.version, findings.judged
        if not first:  # the store may still have a dropped version of this name
            changes.histories[name] = ModelHistory()
        history = changes.history(name, self.store) if self.keeps_history else None
        memory = self._memory(name) if first else None
        monitor = ModelMonitor(model, self.rules, findings, self.notes, memory, history)
        events = monitor.judge(outcomes, lambda row: batch.moment_of(turns[row]), self.signals)
        changes.memories[name] = monitor.snapshot()
        steps = [event.position - first - 1 for event in events if _is_about_fit(event)]
        if steps or not first:
            turn = turns[max(steps, default=0)]
            findings.steady_since = float(np.fmin(batch.late_from[turn], batch.received_at[turn]))

        def occasion_of(row: int) -> Occasion:
            return Occasion(name, first + row + 1, batch.moment_of(turns[row]).judged_at)

        health, has_note = findings.health, outcomes.has_note
        blind, troubled = blind_among(outcomes, model.groups), monitor.incidents.troubled
        events += health.note_outcomes(outcomes, blind, troubled, occasion_of)
        for row, result in health.changes_in_notes(has_note):
            events += health.warnings.update(result, occasion_of(row))
        findings.judged += len(outcomes)
        findings.checked_to = float(outcomes.received_at[-1])
        counts, levels = changes.state.findings.counts, outcomes.levels_under(model.scale)
        counts.judged += len(outcomes)
        counts.errors += int(outcomes.wrong.sum())
        counts.under_triaged += int((levels > 0).sum())
        counts.under_triaged_by_two_or_more += int((levels > 1).sum())
        counts.with_notes += int(has_note.sum())
        return [
            (turns[min(event.position - first, len(turns)) - 1], event)
            for event in self._remembering(events)
        ]

    def _remembering(self, events: list[DriftEvent]) -> list[DriftEvent]:
        """A warning about harm is no incident, but a safety meeting must still hear of it."""
        for event in events if self.keeps_history else ():
            if event.kind == "degraded" and event.detector != LIMIT_DETECTOR:
                self.changes.history(event.model_version, self.store).note_harm(event)
        return events

    def _memory(self, version: str) -> bytes | None:
        return self.changes.memories.get(version) or self.store.memory(version)

    def _findings(self, model: Model) -> ModelFindings:
        return self.changes.state.findings.by_version.setdefault(model.version, ModelFindings())


def _is_about_fit(event: DriftEvent) -> bool:
    return event.scope == "incident" and event.kind in ("real", "miscalibrated")
