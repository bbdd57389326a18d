"""Writes one batch of a model's outcomes into its history."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.cohorts.affected import Cohort
from detectors.overrides import OverrideTable, chances_and_facts
from schemas import DriftEvent
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.drift.totals import Totals
from streams.monitoring.history.model_history import (
    Affected,
    BaselineBlock,
    IncidentHistory,
    ModelHistory,
    Surprise,
    worst_first,
)
from streams.monitoring.history.tally import Tally
from streams.monitoring.history.timeline import EvidenceByDetector
from streams.monitoring.notes.notes import Notes

MAX_INCIDENTS = 20
MAX_STEPS = 20
MAX_SURPRISES = 10
# "Before" is a model's first outcomes with no incident open: up to so many blocks of this size.
BASELINE_BLOCKS, BASELINE_BLOCK = 6, 500
# A mild change is dated late. So "before" ends earlier than the onset, by as long as the alarm
# took or by this share of all until then; but it keeps at least the first half.
ONSET_MARGIN = 0.25


class Step(NamedTuple):
    """An incident's event, and what it is about."""

    event: DriftEvent
    evidence: Outcomes
    override: int
    cohort: Cohort


class HistoryRecorder:
    def __init__(
        self,
        history: ModelHistory,
        table: OverrideTable,
        outcomes: Outcomes,
        judged_before: int,
        still_open: dict[str, Cohort],
        notes: Notes,
    ) -> None:
        self._history, self._table, self._outcomes = history, table, outcomes
        self._notes, self._scale = notes, history.scale
        self._judged_before, self._open = judged_before, still_open
        self._filed = judged_before  # the position up to which the outcomes are written

    def catch_up(self, earlier: Outcomes) -> None:
        """For an open incident of an earlier release, as far back as outcomes are kept."""
        for record in self._history.incidents:
            if record.incident_id in self._open and not record.affected:
                span = self._judged_before - record.events[0].onset.position + 1
                self._start_affected(record, earlier, span, self._judged_before)

    def note(self, step: Step, recent: Outcomes) -> None:
        """`recent` ends at the step."""
        event, incidents = step.event, self._history.incidents
        assert event.incident_id
        self._file_up_to(event.position)
        self._open[event.incident_id] = step.cohort
        if event.level == "drift":
            record = IncidentHistory(
                event.incident_id, step.override, before=self._before(step, recent)
            )
            record.after.add(step.evidence)
            incidents.append(record)
            if len(incidents) > MAX_INCIDENTS:
                incidents.remove(next(i for i in incidents if i.incident_id not in self._open))
        elif event.level == "resolved":
            del self._open[event.incident_id]
        for record in incidents:
            if record.incident_id == event.incident_id:
                # Without the referral's id, so that an erasure need not look here.
                record.steps.append(event.model_copy(update={"referral_id": None}).to_store())
                del record.steps[1 : 1 - MAX_STEPS]
                if event.level != "resolved":  # it has begun, or touches others than it seemed to
                    record.override, record.surprises = step.override, []
                    since = self._start_affected(record, recent, len(step.evidence), event.position)
                    self._list_surprises(record, since)

    def finish(self, evidence: EvidenceByDetector) -> None:
        history, outcomes = self._history, self._outcomes
        self._file_up_to(self._judged_before + len(outcomes))
        history.columns = history.timeline.extended(outcomes, history.scale, evidence).snapshot()

    def _before(self, step: Step, recent: Outcomes) -> Tally:
        """From now on, the baseline leaves out what may have been part of this change."""
        span, baseline = len(step.evidence), self._history.baseline
        safe = _last_unaffected(step.event.position, span)
        baseline[:] = [block for block in baseline if block.end <= safe]
        if self._history.incidents and not baseline:
            return self._history.incidents[0].before
        tally = sum((block.tally for block in baseline), Tally())
        if not baseline:  # the model is young, or its history is from before there were baselines
            tally.add(recent[: max(0, len(recent) - step.event.position + safe)])
        return tally

    def _file_up_to(self, position: int) -> None:
        new = self._outcomes[self._filed - self._judged_before : position - self._judged_before]
        for record in self._history.incidents:
            if record.incident_id in self._open and len(new):
                self._file(record, new)
        if not self._open:
            self._extend_baseline(new)
        self._filed = position

    def _extend_baseline(self, new: Outcomes) -> None:
        baseline, end = self._history.baseline, self._filed
        while len(new):
            if not baseline or baseline[-1].outcomes == BASELINE_BLOCK:
                if len(baseline) == BASELINE_BLOCKS:
                    return
                baseline.append(BaselineBlock(end))
            part = new[: BASELINE_BLOCK - baseline[-1].outcomes]
            baseline[-1].tally.add(part)
            end = baseline[-1].end = end + len(part)
            new = new[len(part) :]

    def _start_affected(
        self, record: IncidentHistory, recent: Outcomes, span: int, position: int
    ) -> Outcomes:
        """Count the last `span` of `recent`, which ends at `position`. Return those it touches."""
        cohort = self._open[record.incident_id]
        recent = recent.with_terms(self._notes) if cohort.terms else recent
        since = recent[-span:]
        totals = Totals.of(since, cohort, record.override, self._scale, self._table)
        began = position - len(since) + 1, float(since.received_at[0])
        affected = record.affected = Affected(cohort, *began, totals)
        if not cohort.is_everyone:
            affected.before, affected.after = Tally(), Tally()
            end = max(0, len(recent) - position + _last_unaffected(position, span))
            affected.before.add(recent[:end].of(cohort))
        self._add_to(affected, own := since.of(cohort))
        return own

    def _file(self, record: IncidentHistory, outcomes: Outcomes) -> None:
        record.after.add(outcomes)
        affected = record.affected
        assert affected
        cohort = affected.cohort
        affected.totals += Totals.of(outcomes, cohort, record.override, self._scale, self._table)
        self._add_to(affected, own := outcomes.of(cohort))
        self._list_surprises(record, own)

    def _add_to(self, affected: Affected, own: Outcomes) -> None:
        if affected.after is not None:
            affected.after.add(own)
        new = self._worst_of(own, own.levels_under(self._scale) > 1)
        affected.worst = worst_first(affected.worst + new, self._scale)[:MAX_SURPRISES]

    def _list_surprises(self, record: IncidentHistory, own: Outcomes) -> None:
        table = self._table[record.override]
        _, happened = chances_and_facts(table, own.probabilities, own.labels)
        new = self._worst_of(own, happened)
        record.surprises = worst_first(record.surprises + new, self._scale)[:MAX_SURPRISES]

    def _worst_of(self, own: Outcomes, telling: NDArray[np.bool_]) -> list[Surprise]:
        """Enough of them for `worst_first` to choose from: a few for each pair of classes."""
        chances = own.probabilities[np.arange(len(own)), own.labels]
        rows = np.flatnonzero(telling & own.referral_ids.astype(bool))
        rows, shown = rows[np.argsort(chances[rows], kind="stable")], own.shown
        pairs = shown[rows] * len(self._scale.classes) + own.labels[rows]
        chosen = [row for pair in np.unique(pairs) for row in rows[pairs == pair][:MAX_SURPRISES]]
        return [
            Surprise(
                float(chances[row]), own.referral_ids[row], int(shown[row]), int(own.labels[row])
            )
            for row in sorted(chosen)
        ]


def _last_unaffected(position: int, span: int) -> int:
    until = position - span
    return max(until // 2, until - max(span, round(ONSET_MARGIN * until)))
