"""Runs the detectors over one model's outcomes, and turns what they find into events."""

import math
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any

import msgspec
import numpy as np

from detectors import BettingDetector, Status
from detectors.cohorts.affected import Cohort
from detectors.detector import restore_all, snapshot_all
from detectors.harm.risk import Verdict
from detectors.overrides import MORE_URGENT, WRONG, override_table
from detectors.status import Readings
from schemas import DriftEvent, Onset, time_at
from schemas.events import DriftLevel, WithheldTerms
from streams.monitoring.checks.harm import OVER_THE_LIMIT, Harm, HarmMemory
from streams.monitoring.checks.warnings import Occasion
from streams.monitoring.detector_list import new_detectors
from streams.monitoring.drift.event_ids import stable_id
from streams.monitoring.drift.model import Model, Moment
from streams.monitoring.drift.outcomes import Outcomes, erase_from
from streams.monitoring.drift.summaries import Description, onset_at, shared_terms
from streams.monitoring.drift.totals import Totals
from streams.monitoring.history.model_history import IncidentHistory, ModelHistory
from streams.monitoring.history.recorder import HistoryRecorder, Step
from streams.monitoring.incidents.corrections import Layer
from streams.monitoring.incidents.expectations import Incident
from streams.monitoring.incidents.incidents import (
    OUTCOMES_KEPT,
    Development,
    IncidentMemory,
    Incidents,
)
from streams.monitoring.incidents.resolution import ResolutionTest
from streams.monitoring.notes.notes import Notes
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.migrations import STATE_FORMAT, upgraded_incident
from streams.monitoring.state.state import ModelFindings, OpenIncident

# Where a model does not say, it is taken to have been calibrated on few cases.
ASSUMED_CALIBRATION_CASES = 200
LIMIT_DETECTOR = "max_under_triage"
_LEAD_INS = {
    ("drift", "miscalibrated"): "The model has never fitted",
    ("warning", "real"): "It is now clearer whom it touches",
    ("warning", "miscalibrated"): "It is now clearer whom it touches",
    ("resolved", "real"): "The model fits again",
    ("resolved", "miscalibrated"): "The model fits again",
    ("resolved", "degraded"): "This is over",
}


class Memory(msgspec.Struct):
    format: int = STATE_FORMAT
    incidents: IncidentMemory = msgspec.field(default_factory=IncidentMemory)
    statuses: dict[str, int] = {}
    detectors: dict[str, bytes] = {}
    harm: HarmMemory = msgspec.field(default_factory=HarmMemory)


def without_referrals(snapshot: bytes, referral_ids: Collection[str]) -> bytes:
    memory = msgspec.msgpack.decode(snapshot, type=Memory)
    erase_from(memory.incidents.recent, referral_ids)
    return msgspec.msgpack.encode(memory)


class ModelMonitor:
    def __init__(
        self,
        model: Model,
        rules: MonitorRules,
        findings: ModelFindings,
        notes: Notes,
        snapshot: bytes | None = None,
        history: ModelHistory | None = None,
    ) -> None:
        """It keeps the open incidents in `findings`, and writes up the `history`."""
        self._model, self._history, self._notes, scale = model, history, notes, model.scale
        if history:
            history.classes, history.urgency = scale.classes, scale.urgency
            history.confidence_only = model.confidence_only
        self._table = override_table(len(scale.classes), scale.ranks)
        self._memory = msgspec.msgpack.decode(snapshot, type=Memory) if snapshot else Memory()
        memory = self._memory
        cases = model.calibration_cases
        cases = ASSUMED_CALIBRATION_CASES if cases is None else cases
        self._open, self._warnings = findings.incidents, findings.health.warnings
        self._were_open = [
            msgspec.msgpack.decode(upgraded_incident(each.progress), type=Incident)
            for each in self._open.values()
        ]
        misfits = [each for each in self._were_open if each.kind != "degraded"]
        self._breach = next((each for each in self._were_open if each.kind == "degraded"), None)
        self.incidents = Incidents(scale, cases, rules, notes, memory.incidents, misfits)
        self._harm = Harm(model, rules.max_under_triage, memory.harm)
        betting = BettingDetector(rules.labels_between_false_alarms, cases, scale.ranks)
        self._detectors = new_detectors(betting)
        restore_all(self._detectors, memory.detectors)

    def snapshot(self) -> bytes:
        self._memory.incidents = self.incidents.memory()
        self._memory.detectors = snapshot_all(self._detectors)
        return msgspec.msgpack.encode(self._memory)

    def judge(
        self, outcomes: Outcomes, moment_of: Callable[[int], Moment], signals: bool = True
    ) -> list[DriftEvent]:
        """The events that these outcomes raise, in order. `moment_of` takes an outcome's row."""
        first, earlier = self.incidents.judged + 1, self.incidents.recent
        cohorts = {each.id: each.cohort for each in self._were_open}
        readings = {
            detector.name: detector.scan(outcomes.probabilities, outcomes.labels)
            for detector in self._detectors
            if signals or self._history
        }
        known = cache(lambda: earlier + outcomes)

        def leading_to(row: int, span: int) -> Outcomes:
            end = len(earlier) + row + 1
            return known()[end - min(span, end, OUTCOMES_KEPT) : end]

        events = list(self._signals(readings, leading_to, moment_of)) if signals else []
        steps = [
            self._step(each, moment_of(each.position - first))
            for each in self.incidents.follow(outcomes)
        ]
        doubts = self.incidents.troubled, self.incidents.explained
        occasion = Occasion(self._model.version, first, moment_of(0).judged_at)
        events += self._warnings.update(self._harm.can_check_limit, occasion)
        for verdict in self._harm.follow(earlier, outcomes, *doubts, leading_to):
            evidence, position = leading_to(verdict.row, verdict.span), first + verdict.row
            if verdict.risk == OVER_THE_LIMIT:
                steps.append(
                    self._follow_limit(verdict, evidence, position, moment_of(verdict.row))
                )
            else:
                events += self._warn(verdict, evidence, position, moment_of(verdict.row))
        steps.sort(key=lambda step: step.event.position)
        for step in steps:
            self._keep(step.event)
        for incident in filter(None, [*self.incidents.open, self._breach]):
            self._open[incident.id].progress = msgspec.msgpack.encode(incident)
        if self._history:
            levels = {name: each.evidence for name, each in readings.items()}
            recorder = HistoryRecorder(
                self._history, self._table, outcomes, first - 1, cohorts, self._notes
            )
            recorder.catch_up(earlier)
            for step in steps:
                recorder.note(step, leading_to(step.event.position - first, OUTCOMES_KEPT))
            recorder.finish(levels | self.incidents.evidence)
            for record in self._history.incidents:
                if record.incident_id in self._open:
                    self._bring_up_to_date(record)
        return sorted(events + [step.event for step in steps], key=lambda event: event.position)

    def _signals(
        self,
        readings: dict[str, Readings],
        leading_to: Callable[[int, int], Outcomes],
        moment_of: Callable[[int], Moment],
    ) -> Iterator[DriftEvent]:
        """Each detector on its own, on the model's probabilities as they are."""
        for name, (statuses, spans, _) in readings.items():
            before = np.append(self._memory.statuses.get(name, 0), statuses[:-1])
            self._memory.statuses[name] = int(statuses[-1])
            starts_warning = (statuses == Status.WARNING) & (before != Status.WARNING)
            for row in np.flatnonzero((statuses == Status.DRIFT) | starts_warning).tolist():
                level, moment = Status(statuses[row]).name.lower(), moment_of(row)
                position = self.incidents.judged + row + 1
                evidence = leading_to(row, spans[row])
                yield DriftEvent(
                    **self._shown_by(evidence, position, moment, WRONG, Cohort()),
                    event_id=stable_id(self._model.version, name, level, moment.referral_id),
                    scope="signal",
                    level=level,
                    kind="real",
                    detector=name,
                )

    def _warn(
        self, verdict: Verdict, evidence: Outcomes, position: int, moment: Moment
    ) -> Iterator[DriftEvent]:
        onset = _onset_of(verdict, evidence, position)
        if result := self._harm.warning(verdict, onset, self.incidents.explained[verdict.row]):
            occasion = Occasion(self._model.version, position, moment.judged_at)
            yield from self._warnings.update(result, occasion)

    def _follow_limit(
        self, verdict: Verdict, evidence: Outcomes, position: int, moment: Moment
    ) -> Step:
        began = position - len(evidence) + 1, float(evidence.received_at[0])
        test = ResolutionTest(MORE_URGENT)  # for its override alone
        incident = self._breach or Incident("degraded", "", *began, Layer(0), test)
        self._breach = incident if verdict.is_worse else None
        level: DriftLevel = "drift" if verdict.is_worse else "resolved"
        step = Development(level, incident, LIMIT_DETECTOR, position, evidence)
        onset = _onset_of(verdict, evidence, position)
        summary = self._harm.breach(verdict.observed, verdict.cases, onset)
        return self._step(step, moment, summary)

    def _step(self, step: Development, moment: Moment, summary: str | None = None) -> Step:
        incident, evidence = step.incident, step.evidence
        override = WRONG if self._model.confidence_only else incident.resolution.override
        cohort = incident.cohort
        incident.id = incident.id or stable_id(
            self._model.version, incident.kind, moment.referral_id
        )
        fields = self._shown_by(evidence, step.position, moment, override, cohort)
        summary = summary or fields["summary"]
        if step.level == "resolved":
            fields["onset"] = onset_at(incident.onset, incident.onset_received_at)
        elif cohort.is_everyone and incident.kind != "degraded":
            summary += _everyone_among(evidence)
        event = DriftEvent(
            **fields | {"summary": _with_lead_in(summary, step.level, incident.kind)},
            event_id=stable_id(incident.id, step.level, moment.referral_id),
            incident_id=incident.id,
            scope="incident",
            level=step.level,
            kind=incident.kind,
            detector=step.detector,
        )
        return Step(event, evidence, override, cohort)

    def _keep(self, event: DriftEvent) -> None:
        assert event.incident_id
        if event.level == "drift":
            self._open[event.incident_id] = OpenIncident(event.to_store())
        elif event.level == "resolved":
            del self._open[event.incident_id]
        else:  # `status` shows the opening, which must say whom it touches now
            kept = self._open[event.incident_id]
            wider = {
                name: getattr(event, name) for name in ("summary", "withheld", "group", "figures")
            }
            kept.opening = DriftEvent.decode(kept.opening).model_copy(update=wider).to_store()

    def _bring_up_to_date(self, record: IncidentHistory) -> None:
        kept, affected, model = self._open[record.incident_id], record.affected, self._model
        assert affected
        opening, totals = DriftEvent.decode(kept.opening), affected.totals
        onset = onset_at(affected.onset, affected.received_at)
        about = affected.cohort, record.override, model.scale, self._table, model.groups
        summary = Description(totals, *about).sentence(onset)
        if opening.kind == "degraded":
            summary = self._harm.breach(totals.under, totals.outcomes, onset)
        now = {"summary": _with_lead_in(summary, "drift", opening.kind), "referral_id": None}
        kept.now = opening.model_copy(update=now).to_store()

    def _shown_by(
        self, evidence: Outcomes, position: int, moment: Moment, override: int, cohort: Cohort
    ) -> dict[str, Any]:
        """The fields of an event that describe its evidence, which ends at `position`."""
        model = self._model
        totals = Totals.of(evidence, cohort, override, model.scale, self._table)
        summary = Description(totals, cohort, override, model.scale, self._table, model.groups)
        onset = onset_at(position - len(evidence) + 1, float(evidence.received_at[0]))
        terms = shared_terms(evidence, cohort)
        return {
            "raised_at": time_at(moment.judged_at),
            "model_version": model.version,
            "referral_id": moment.referral_id,
            "position": position,
            "onset": onset,
            "group": next(iter(summary.groups), None),
            "figures": summary.figures,
            "summary": summary.sentence(onset),
            "withheld": [WithheldTerms(keys=terms, until=moment.place)] if terms else [],
        }


def _with_lead_in(summary: str, level: DriftLevel, kind: str) -> str:
    lead_in = _LEAD_INS.get((level, kind))
    return f"{lead_in}: {summary[0].lower()}{summary[1:]}" if lead_in else summary


def _onset_of(verdict: Verdict, evidence: Outcomes, position: int) -> Onset:
    """One that is older than the outcomes that are kept has no date."""
    received_at = float(evidence.received_at[0]) if len(evidence) == verdict.span else math.nan
    return onset_at(position - verdict.span + 1, received_at)


def _everyone_among(evidence: Outcomes) -> str:
    looked_at = ["word"] * bool(evidence.has_note.any()) + ["group"] * bool(evidence.groups.any())
    return f" No {' or '.join(looked_at)} stands out." if looked_at else ""
