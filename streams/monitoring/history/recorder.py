"""Writes one batch of a model's outcomes into its history."""

from collections.abc import Callable, Iterable

import numpy as np

from detectors.overrides import OverrideTable, chances_and_facts
from schemas import DriftEvent
from streams.monitoring.drift.incidents import OUTCOMES_KEPT, Development
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.history.model_history import IncidentHistory, ModelHistory, Surprise
from streams.monitoring.history.timeline import EvidenceByDetector

MAX_INCIDENTS = 20
MAX_STEPS = 20
MAX_SURPRISES = 10
OUTCOMES_BEFORE = 1000


class HistoryRecorder:
    def __init__(
        self,
        history: ModelHistory,
        table: OverrideTable,
        outcomes: Outcomes,
        judged_before: int,
        open_ids: Iterable[str],
        id_of_row: Callable[[int], str],
    ) -> None:
        self._history, self._table, self._outcomes = history, table, outcomes
        self._judged_before, self._open, self._id_of_row = judged_before, set(open_ids), id_of_row
        self._filed = judged_before  # the position up to which the open incidents are written

    def note(self, step: Development, event: DriftEvent, recent: Outcomes) -> None:
        """`recent` ends at the step."""
        self._file_up_to(step.position)
        incidents = self._history.incidents
        if step.level == "drift":
            record = IncidentHistory(step.incident.id, step.override, step.group)
            record.before.add(recent[: len(recent) - len(step.evidence)][-OUTCOMES_BEFORE:])
            self._file(record, step.evidence, step.position)
            incidents.append(record)
            self._open.add(record.incident_id)
            if len(incidents) > MAX_INCIDENTS:
                incidents.remove(next(i for i in incidents if i.incident_id not in self._open))
        elif step.level == "resolved":
            self._open.remove(step.incident.id)
        for record in incidents:
            if record.incident_id == step.incident.id:
                # Without the referral's id, so that an erasure need not look here.
                record.steps.append(event.model_copy(update={"referral_id": None}).encode())
                del record.steps[1 : 1 - MAX_STEPS]

    def finish(self, evidence: EvidenceByDetector) -> None:
        history, outcomes = self._history, self._outcomes
        judged = self._judged_before + len(outcomes)
        self._file_up_to(judged)
        history.columns = history.timeline.extended(outcomes, history.scale, evidence).snapshot()
        overridden = np.flatnonzero(outcomes.wrong) + self._judged_before + 1
        positions = [*history.overridden_ids, *overridden[-OUTCOMES_KEPT:].tolist()]
        history.overridden_ids = {
            position: referral_id
            for position in positions
            if position > judged - OUTCOMES_KEPT and (referral_id := self._id_at(position))
        }

    def _file_up_to(self, position: int) -> None:
        new = self._outcomes[self._filed - self._judged_before : position - self._judged_before]
        for record in self._history.incidents:
            if record.incident_id in self._open:
                self._file(record, new, position)
        self._filed = position

    def _file(self, record: IncidentHistory, outcomes: Outcomes, last_position: int) -> None:
        record.after.add(outcomes)
        rows, labels = outcomes.probabilities, outcomes.labels
        chances, happened = chances_and_facts(self._table[record.override], rows, labels)
        telling = np.flatnonzero(happened & outcomes.within(record.group))
        new = [
            Surprise(float(chances[row]), referral_id, int(rows[row].argmax()), int(labels[row]))
            for row in telling[np.argsort(chances[telling], kind="stable")[:MAX_SURPRISES]].tolist()
            if (referral_id := self._id_at(last_position - len(outcomes) + row + 1))
        ]
        record.surprises = sorted(record.surprises + new, key=lambda s: s.chance)[:MAX_SURPRISES]

    def _id_at(self, position: int) -> str | None:
        if position > self._judged_before:
            return self._id_of_row(position - self._judged_before - 1)
        return self._history.overridden_ids.get(position)
