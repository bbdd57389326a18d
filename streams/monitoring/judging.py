"""Hands predictions and outcomes to the checks of their model, live or from a file."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from schemas import DriftEvent
from streams.monitoring.checks.warnings import Occasion
from streams.monitoring.drift.event_ids import stable_id
from streams.monitoring.drift.model_monitor import Model, ModelMonitor, Moment
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.drift.subgroups import blind_among
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.state import ModelFindings
from streams.monitoring.state.store import Changes, Store
from streams.monitoring.versions import Handover


@dataclass(frozen=True)
class Judging:
    store: Store
    changes: Changes
    rules: MonitorRules
    signals: bool = True
    keeps_history: bool = True

    def note_predictions(
        self, model: Model, rows: NDArray[np.float64], occasion_of: Callable[[int], Occasion]
    ) -> Iterator[DriftEvent]:
        return self._findings(model).health.note_predictions(rows, model.scale, occasion_of)

    def judge(
        self, model: Model, outcomes: Outcomes, moment_of: Callable[[int], Moment]
    ) -> Iterator[DriftEvent]:
        name, findings, changes = model.version, self._findings(model), self.changes
        history = changes.history(name, self.store) if self.keeps_history else None
        memory = changes.memories.get(name) or self.store.memory(name)
        monitor = ModelMonitor(model, self.rules, findings, memory, history)
        yield from monitor.judge(outcomes, moment_of, self.signals)
        changes.memories[name] = monitor.snapshot()
        yield from findings.health.note_outcomes(
            outcomes,
            blind_among(outcomes, model.groups),
            lambda row: Occasion(name, findings.judged + row + 1, moment_of(row).judged_at),
        )
        findings.judged += len(outcomes)
        findings.checked_to = float(outcomes.received_at[-1])
        counts, levels = changes.state.findings.counts, outcomes.levels_under(model.scale)
        counts.judged += len(outcomes)
        counts.errors += int(outcomes.wrong.sum())
        counts.under_triaged += int((levels > 0).sum())
        counts.under_triaged_by_two_or_more += int((levels > 1).sum())

    def restate(self, handover: Handover) -> Iterator[DriftEvent]:
        """Close the incidents of a model that is replaced, or reopen those of one that is back."""
        name, successor, cause, at = handover
        summary = f"Model {successor} has taken over from {name}."
        closing = {"level": "resolved", "summary": summary, "taken_over_by": successor}
        for opening in self.changes.state.findings.openings([name]):
            update = {"event_id": stable_id(opening.incident_id, cause), "raised_at": at}
            yield opening.model_copy(update=update | closing if successor else update)

    def forget(self, referral_ids: Collection[str]) -> None:
        """An open incident names the referral that tipped it, and a history names several."""
        for name, findings in self.changes.state.findings.by_version.items():
            for incident in findings.incidents.values():
                if (event := DriftEvent.decode(incident.opening)).referral_id in referral_ids:
                    incident.opening = event.model_copy(update={"referral_id": None}).encode()
            if findings.judged:
                self.changes.history(name, self.store).forget(referral_ids)

    def _findings(self, model: Model) -> ModelFindings:
        return self.changes.state.findings.by_version.setdefault(model.version, ModelFindings())
