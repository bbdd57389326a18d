"""Writes one batch of a model's outcomes into its chronicle."""

from collections.abc import Callable

import numpy as np

from detectors.overrides import OverrideTable, chances_and_facts
from schemas import DriftEvent
from streams.monitoring.drift.incidents import OUTCOMES_KEPT, Development
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.history.model_history import IncidentHistory, ModelHistory, Surprise
from streams.monitoring.history.timeline import EvidenceByDetector

MAX_DOSSIERS = 20
MAX_STEPS = 20
MAX_SURPRISES = 10
OUTCOMES_BEFORE = 1000


class HistoryRecorder:
    def __init__(
        self,
        chronicle: ModelHistory,
        table: OverrideTable,
        outcomes: Outcomes,
        judged_before: int,
        id_of_row: Callable[[int], str],
    ) -> None:
        self._chronicle, self._table, self._outcomes = chronicle, table, outcomes
        self._judged_before, self._id_of_row = judged_before, id_of_row
        self._filed = judged_before  # the position up to which the open dossiers are written

    def note(self, step: Development, event: DriftEvent, recent: Outcomes) -> None:
        """`recent` ends at the step."""
        self._file_up_to(step.position)
        dossiers = self._chronicle.dossiers
        if step.level == "drift":
            dossier = IncidentHistory(step.incident.id, step.override, step.group)
            dossier.before.add(recent[: len(recent) - len(step.evidence)][-OUTCOMES_BEFORE:])
            self._file(dossier, step.evidence, step.position)
            dossiers.append(dossier)
            if len(dossiers) > MAX_DOSSIERS:
                dossiers.remove(next(each for each in dossiers if not each.is_open))
        for dossier in dossiers:
            if dossier.incident_id == step.incident.id:
                dossier.is_open = step.level != "resolved"
                # Without the referral's id, so that an erasure need not look here.
                dossier.steps.append(event.model_copy(update={"referral_id": None}).encode())
                del dossier.steps[1 : 1 - MAX_STEPS]

    def finish(self, evidence: EvidenceByDetector) -> None:
        chronicle, outcomes = self._chronicle, self._outcomes
        judged = self._judged_before + len(outcomes)
        self._file_up_to(judged)
        ranks = chronicle.scale.ranks
        chronicle.bins = chronicle.timeline.extended(outcomes, ranks, evidence).snapshot()
        overridden = np.flatnonzero(outcomes.wrong) + self._judged_before + 1
        positions = [*chronicle.overridden_ids, *overridden[-OUTCOMES_KEPT:].tolist()]
        chronicle.overridden_ids = {
            position: referral_id
            for position in positions
            if position > judged - OUTCOMES_KEPT and (referral_id := self._id_at(position))
        }

    def _file_up_to(self, position: int) -> None:
        new = self._outcomes[self._filed - self._judged_before : position - self._judged_before]
        for dossier in self._chronicle.dossiers:
            if dossier.is_open:
                self._file(dossier, new, position)
        self._filed = position

    def _file(self, dossier: IncidentHistory, outcomes: Outcomes, last_position: int) -> None:
        dossier.after.add(outcomes)
        rows, labels = outcomes.probabilities, outcomes.labels
        chances, happened = chances_and_facts(self._table[dossier.override], rows, labels)
        telling = np.flatnonzero(happened & outcomes.within(dossier.group))
        new = [
            Surprise(float(chances[row]), referral_id, int(rows[row].argmax()), int(labels[row]))
            for row in telling[np.argsort(chances[telling], kind="stable")[:MAX_SURPRISES]].tolist()
            if (referral_id := self._id_at(last_position - len(outcomes) + row + 1))
        ]
        dossier.surprises = sorted(dossier.surprises + new, key=lambda s: s.chance)[:MAX_SURPRISES]

    def _id_at(self, position: int) -> str | None:
        if position > self._judged_before:
            return self._id_of_row(position - self._judged_before - 1)
        return self._chronicle.overridden_ids.get(position)
