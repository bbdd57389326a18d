"""Writes one batch of a model's outcomes into its history."""

from typing import NamedTuple

import numpy as np

from detectors.cohorts.affected import Cohort
from detectors.overrides import OverrideTable, chances_and_facts
from schemas import DriftEvent
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.history.model_history import (
    BaselineBlock,
    IncidentHistory,
    ModelHistory,
    Surprise,
)
from streams.monitoring.history.tally import Tally
from streams.monitoring.history.timeline import EvidenceByDetector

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
    ) -> None:
        self._history, self._table, self._outcomes = history, table, outcomes
        self._judged_before, self._open = judged_before, still_open
        self._filed = judged_before  # the position up to which the outcomes are written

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
            self._file(record, step.evidence)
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

    def finish(self, evidence: EvidenceByDetector) -> None:
        history, outcomes = self._history, self._outcomes
        self._file_up_to(self._judged_before + len(outcomes))
        history.columns = history.timeline.extended(outcomes, history.scale, evidence).snapshot()

    def _before(self, step: Step, recent: Outcomes) -> Tally:
        """From now on, the baseline leaves out what may have been part of this change."""
        span, baseline = len(step.evidence), self._history.baseline
        until = step.event.position - span
        safe = max(until // 2, until - max(span, round(ONSET_MARGIN * until)))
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
            if record.incident_id in self._open:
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

    def _file(self, record: IncidentHistory, outcomes: Outcomes) -> None:
        record.after.add(outcomes)
        rows, labels, ids = outcomes.probabilities, outcomes.labels, outcomes.referral_ids
        chances, happened = chances_and_facts(self._table[record.override], rows, labels)
        telling = np.flatnonzero(happened & outcomes.within(self._open[record.incident_id]))
        new = [
            Surprise(float(chances[row]), ids[row], int(rows[row].argmax()), int(labels[row]))
            for row in telling[np.argsort(chances[telling], kind="stable")[:MAX_SURPRISES]].tolist()
            if ids[row]
        ]
        record.surprises = sorted(record.surprises + new, key=lambda s: s.chance)[:MAX_SURPRISES]
