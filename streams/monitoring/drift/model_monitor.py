"""Runs the detectors over one model's outcomes, and turns what they find into events."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detectors import BettingDetector, Status
from detectors.betting import EVERYONE
from detectors.detector import restore_all, snapshot_all
from detectors.overrides import WRONG, override_table
from detectors.status import Readings
from schemas import DriftEvent, Scale, time_at
from streams.monitoring.detector_list import new_detectors
from streams.monitoring.drift.event_ids import stable_id
from streams.monitoring.drift.incidents import (
    OUTCOMES_KEPT,
    Development,
    Incident,
    IncidentMemory,
    Incidents,
)
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.drift.subgroups import blind_number
from streams.monitoring.drift.summaries import figures_of, onset_at, sentence
from streams.monitoring.history.model_history import ModelHistory
from streams.monitoring.history.recorder import HistoryRecorder
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.migrations import STATE_FORMAT
from streams.monitoring.state.state import ModelFindings, OpenIncident

# Where a model does not say, it is taken to have been calibrated on few cases.
ASSUMED_CALIBRATION_CASES = 200


@dataclass(frozen=True)
class Model:
    """What the monitor knows of one version."""

    version: str
    scale: Scale
    calibration_cases: int | None
    groups: Sequence[str]  # the names of groups 1, 2 and so on
    confidence_only: bool = False  # its classes are stand-ins, which no sentence may name


class Moment(NamedTuple):
    """The referral behind an outcome, and when it was judged."""

    referral_id: str
    judged_at: float


class Memory(msgspec.Struct):
    format: int = STATE_FORMAT
    incidents: IncidentMemory = msgspec.field(default_factory=IncidentMemory)
    statuses: dict[str, int] = {}
    detectors: dict[str, bytes] = {}


class ModelMonitor:
    def __init__(
        self,
        model: Model,
        rules: MonitorRules,
        findings: ModelFindings,
        snapshot: bytes | None = None,
        history: ModelHistory | None = None,
    ) -> None:
        """It keeps the open incidents in `findings`, and writes up the `history`."""
        self._model, self._history, scale = model, history, model.scale
        if history:
            history.classes, history.urgency = scale.classes, scale.urgency
            history.confidence_only = model.confidence_only
        self._table = override_table(len(scale.classes), scale.ranks)
        self._memory = msgspec.msgpack.decode(snapshot, type=Memory) if snapshot else Memory()
        cases = model.calibration_cases
        cases = ASSUMED_CALIBRATION_CASES if cases is None else cases
        blind = blind_number(model.groups)
        self._open = findings.incidents
        still_open = [
            msgspec.msgpack.decode(i.progress, type=Incident) for i in self._open.values()
        ]
        self._incidents = Incidents(scale, cases, blind, rules, self._memory.incidents, still_open)
        betting = BettingDetector(rules.labels_between_false_alarms, cases, scale.ranks)
        self._detectors = new_detectors(betting)
        restore_all(self._detectors, self._memory.detectors)

    def snapshot(self) -> bytes:
        self._memory.incidents = self._incidents.memory()
        self._memory.detectors = snapshot_all(self._detectors)
        return msgspec.msgpack.encode(self._memory)

    def judge(
        self, outcomes: Outcomes, moment_of: Callable[[int], Moment], signals: bool = True
    ) -> list[DriftEvent]:
        """The events that these outcomes raise, in order. `moment_of` takes an outcome's row."""
        first = self._incidents.judged + 1
        readings = {
            detector.name: detector.scan(outcomes.probabilities, outcomes.labels)
            for detector in self._detectors
            if signals or self._history
        }
        events = list(self._signals(readings, outcomes, moment_of)) if signals else []
        recorder = self._history and HistoryRecorder(
            self._history,
            self._table,
            outcomes,
            first - 1,
            self._open,
            lambda row: moment_of(row).referral_id,
        )
        for step in self._incidents.follow(outcomes):
            events.append(self._incident_event(step, moment_of(step.position - first)))
            if step.level == "drift":
                self._open[step.incident.id] = OpenIncident(events[-1].encode())
            elif step.level == "resolved":
                del self._open[step.incident.id]
            if recorder:
                recorder.note(step, events[-1], self._incidents.recent)
        for incident in self._incidents.open:
            self._open[incident.id].progress = msgspec.msgpack.encode(incident)
        if recorder:
            recorder.finish(
                {n: each.evidence for n, each in readings.items()} | self._incidents.evidence
            )
        return sorted(events, key=lambda event: event.position)

    def _signals(
        self, readings: dict[str, Readings], outcomes: Outcomes, moment_of: Callable[[int], Moment]
    ) -> Iterator[DriftEvent]:
        """Each detector on its own, on the model's probabilities as they are."""
        earlier = self._incidents.recent
        known = earlier + outcomes
        for name, (statuses, spans, _) in readings.items():
            before = np.append(self._memory.statuses.get(name, 0), statuses[:-1])
            self._memory.statuses[name] = int(statuses[-1])
            starts_warning = (statuses == Status.WARNING) & (before != Status.WARNING)
            for row in np.flatnonzero((statuses == Status.DRIFT) | starts_warning).tolist():
                end, moment = len(earlier) + row + 1, moment_of(row)
                evidence = known[end - min(spans[row], end, OUTCOMES_KEPT) : end]
                level = Status(statuses[row]).name.lower()
                yield DriftEvent(
                    **self._shown_by(evidence, self._incidents.judged + row + 1, moment),
                    event_id=stable_id(self._model.version, name, level, moment.referral_id),
                    scope="signal",
                    level=level,
                    kind="real",
                    detector=name,
                )

    def _incident_event(self, step: Development, moment: Moment) -> DriftEvent:
        incident = step.incident
        incident.id = incident.id or stable_id(
            self._model.version, incident.kind, moment.referral_id
        )
        fields = self._shown_by(step.evidence, step.position, moment, step.override, step.group)
        if step.level == "resolved":
            fields["onset"] = onset_at(incident.onset, incident.onset_received_at)
        lead_in = {"warning": "A further change", "resolved": "The model fits again"}.get(
            step.level
        )
        if step.level == "drift" and incident.kind == "miscalibrated":
            lead_in = "The model has never fitted"
        if lead_in:
            fields["summary"] = f"{lead_in}: s{fields['summary'][1:]}"
        return DriftEvent(
            **fields,
            event_id=stable_id(incident.id, step.level, moment.referral_id),
            incident_id=incident.id,
            scope="incident",
            level=step.level,
            kind=incident.kind,
            detector=step.detector,
        )

    def _shown_by(
        self,
        evidence: Outcomes,
        position: int,
        moment: Moment,
        override: int = WRONG,
        group: int = EVERYONE,
    ) -> dict[str, Any]:
        """The fields of an event that describe its evidence, which ends at `position`."""
        scale, name = self._model.scale, self._model.groups[group - 1] if group else None
        override = WRONG if self._model.confidence_only else override
        onset = onset_at(position - len(evidence) + 1, float(evidence.received_at[0]))
        figures = figures_of(evidence, group, override, self._table, scale)
        return {
            "raised_at": time_at(moment.judged_at),
            "model_version": self._model.version,
            "referral_id": moment.referral_id,
            "position": position,
            "onset": onset,
            "group": name,
            "figures": figures,
            "summary": sentence(figures, onset, name, override, scale),
        }
