"""Decides when one model's outcomes amount to an incident, and when it is over."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from detectors import CDDM, HDDMA, RDDM, BettingDetector, Detector, Status
from detectors.betting import Finding, Slack
from detectors.detector import restore_all, snapshot_all
from detectors.overrides import WRONG, chances_and_facts, override_table
from detectors.status import Readings
from schemas import Scale
from schemas.events import DriftLevel
from streams.monitoring.drift.corrections import REFIT_AGES, Layer, forecast
from streams.monitoring.drift.outcomes import EVERYONE, Outcomes
from streams.monitoring.drift.resolution import EVIDENCE_NEEDED, ResolutionTest
from streams.monitoring.history.timeline import EvidenceByDetector
from streams.monitoring.rules import MonitorRules

OUTCOMES_KEPT = REFIT_AGES[-1]
MAX_STRIDE = 4096  # outcomes; what follows an alarm in a stride is scanned again
MIN_OUTCOMES_BEFORE = 30  # fewer cannot show that the model ever fitted
# No correction fits every policy. Each further warning widens the slack, so that they die out.
DOUBT_PER_WARNING = 4

IncidentKind = Literal["real", "miscalibrated"]


class Incident(msgspec.Struct):
    kind: IncidentKind
    id: str  # given with its first event
    onset: int  # a position
    onset_received_at: float
    layer: Layer
    reversion: ResolutionTest
    warnings: int = 0


class Development(NamedTuple):
    """A step in an incident, and the outcomes that show it."""

    level: DriftLevel
    incident: Incident
    detector: str
    position: int
    evidence: Outcomes
    override: int
    group: int


class IncidentMemory(msgspec.Struct):
    judged: int = 0
    baseline: Layer = msgspec.field(default_factory=lambda: Layer(since=1))
    # At most a `miscalibrated` one, and then a `real` one.
    incidents: list[Incident] = []
    has_recovered: bool = False
    detectors: dict[str, bytes] = {}
    recent: list[tuple[tuple[int, ...], bytes]] = []


class Incidents:
    """The results do not depend on how the outcomes are divided into batches."""

    def __init__(
        self,
        scale: Scale,
        calibration_cases: int,
        blind: int,
        rules: MonitorRules,
        memory: IncidentMemory,
    ) -> None:
        self._scale, self._calibration_cases, self._rules = scale, calibration_cases, rules
        self._table = override_table(len(scale.classes), scale.ranks)
        self._blind, self._memory = blind, memory
        self.recent = Outcomes.none(len(scale.classes))
        if memory.recent:
            self.recent = Outcomes.restore(memory.recent)
        self._restart()
        restore_all(self._detectors, memory.detectors)

    def memory(self) -> IncidentMemory:
        self._memory.detectors = snapshot_all(self._detectors)
        self._memory.recent = self.recent.snapshot()
        return self._memory

    @property
    def judged(self) -> int:
        return self._memory.judged

    def follow(self, outcomes: Outcomes, evidence: EvidenceByDetector) -> Iterator[Development]:
        """Where `evidence` has an alarm detector's array, it is overwritten."""
        first = self.judged
        while len(outcomes):
            refit_at = self._layers[-1].refit_at
            stride = outcomes[: min(MAX_STRIDE, refit_at - self.judged if refit_at else MAX_STRIDE)]
            alarm = self._first_alarm(
                stride, {n: e[self.judged - first :] for n, e in evidence.items()}
            )
            if alarm:
                stride = stride[: alarm[1].row + 1]
            reverted = self._first_reversion(stride)
            if reverted is not None:
                stride, alarm = stride[: reverted + 1], None
            outcomes = outcomes[len(stride) :]
            self._memory.judged += len(stride)
            self.recent = (self.recent + stride)[-OUTCOMES_KEPT:]
            if alarm:
                yield self._raise(*alarm)
            elif reverted is not None:
                yield from self._resolve()
            refit_at = self._layers[-1].refit_at
            if refit_at and refit_at <= self.judged:
                self._refit()

    @property
    def _layers(self) -> list[Layer]:
        return [self._memory.baseline, *(incident.layer for incident in self._memory.incidents)]

    def _slack(self, depth: int) -> Slack:
        """For the forecast under that many incidents."""
        if not depth:
            return Slack.for_cases(self._calibration_cases + self._memory.baseline.cases)
        incident = self._memory.incidents[depth - 1]
        return Slack.for_cases(incident.layer.cases / DOUBT_PER_WARNING**incident.warnings)

    def _betting(self) -> BettingDetector:
        detector = BettingDetector(self._rules.labels_between_false_alarms, ranks=self._scale.ranks)
        detector.random_group = self._blind
        return detector

    def _restart(self) -> None:
        every: list[Detector] = [self._betting(), CDDM(), HDDMA(), RDDM()]
        self._detectors = [each for each in every if each.name in self._rules.alarm_detectors]

    def _first_alarm(
        self, outcomes: Outcomes, evidence: EvidenceByDetector
    ) -> tuple[str, Finding] | None:
        alarms = []
        for detector in self._detectors:
            levels, finding = self._scan(detector, outcomes)
            if detector.name in evidence:
                evidence[detector.name][: len(outcomes)] = levels
            if finding:
                alarms.append((detector.name, finding))
        return min(alarms, key=lambda named: named[1].row, default=None)

    def _scan(
        self, detector: Detector, outcomes: Outcomes
    ) -> tuple[NDArray[np.float64], Finding | None]:
        incidents = self._memory.incidents
        if incidents and incidents[-1].layer.correction is None:
            return np.full(len(outcomes), np.nan), None  # too soon to know what is normal now
        if isinstance(detector, BettingDetector):
            detector.slack = self._slack(len(incidents))
            corrected = forecast(self._layers, outcomes)
            return detector.scan_to_drift(corrected, outcomes.labels, outcomes.groups)
        # As published, for as long as the model's own forecast stands.
        rows = forecast(self._layers, outcomes) if incidents else outcomes.probabilities
        readings = detector.scan(rows, outcomes.labels)
        return readings.evidence, _first_drift(readings)

    def _raise(self, detector: str, finding: Finding) -> Development:
        incidents, evidence = self._memory.incidents, self.recent[-finding.span :]
        kind: IncidentKind = "real"
        if not incidents and self._never_fitted(finding):
            kind, evidence = "miscalibrated", self.recent
        onset = self.judged - len(evidence) + 1
        level: DriftLevel = "drift"
        if incidents and incidents[-1].kind == "real":
            level, incident = "warning", incidents[-1]
            incident.warnings += 1
            same_group = finding.group == incident.layer.group
            incident.layer = Layer(onset, finding.group if same_group else EVERYONE)
        else:
            layer, reversion = (
                Layer(onset, finding.group),
                ResolutionTest(finding.override, finding.group),
            )
            began = float(evidence.received_at[0])
            incidents.append(Incident(kind, "", onset, began, layer, reversion))
        self._refit()
        self._restart()
        lead = finding.override, finding.group
        return Development(level, incidents[-1], detector, self.judged, evidence, *lead)

    def _never_fitted(self, finding: Finding) -> bool:
        """Whether the outcomes before the onset fit no better than those after it."""
        baseline = self._memory.baseline
        in_a_group = finding.group not in (EVERYONE, self._blind)
        fitted = baseline.cases and not baseline.overconfident  # overall, if not in every group
        if self._memory.has_recovered or (fitted and not in_a_group):
            return False
        if self.judged - finding.span < MIN_OUTCOMES_BEFORE:
            return True
        own = self.recent[self.recent.within(finding.group)]
        before = len(own) - self.recent[-finding.span :].within(finding.group).sum()
        return bool(
            self._betting().likeliest_start(own.probabilities, own.labels, in_a_group) <= before / 2
        )

    def _refit(self) -> None:
        layer, incidents = self._layers[-1], self._memory.incidents
        since = self.recent[layer.since - 1 - self.judged :]
        if not incidents:
            layer.learn_baseline(since, self._calibration_cases)
            return
        layer.learn_change(since)
        if not incidents[-1].warnings:
            self._size_up_reversion(since)

    def _size_up_reversion(self, outcomes: Outcomes) -> None:
        chances, happened, counts = self._old_forecast_on(outcomes)
        self._memory.incidents[-1].reversion.size_up(chances[counts], happened[counts])

    def _old_forecast_on(
        self, outcomes: Outcomes
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
        """The latest incident's override: its chance before, if it happened, and if it could."""
        incidents = self._memory.incidents
        reversion, rows = incidents[-1].reversion, forecast(self._layers[:-1], outcomes)
        override = self._table[reversion.override]
        chances, happened = chances_and_facts(override, rows, outcomes.labels)
        counts = outcomes.within(reversion.group) & override.any(axis=1)[rows.argmax(axis=1)]
        return self._slack(len(incidents) - 1).allow(chances), happened, counts

    def _first_reversion(self, outcomes: Outcomes) -> int | None:
        if not self._memory.incidents:
            return None
        reversion = self._memory.incidents[-1].reversion
        evidence, runs = reversion.scan(*self._old_forecast_on(outcomes))
        enough = np.flatnonzero(evidence >= EVIDENCE_NEEDED)
        row = int(enough[0]) if len(enough) else -1
        reversion.evidence, reversion.run = float(evidence[row]), int(runs[row])
        return row if len(enough) else None

    def _resolve(self) -> Iterator[Development]:
        """One override has died down. The incident is over unless another has taken its place."""
        incidents = self._memory.incidents
        incident, evidence = incidents[-1], self.recent[-incidents[-1].reversion.run :]
        doubter = self._betting()
        doubter.slack = self._slack(len(incidents) - 1)
        old = forecast(self._layers[:-1], evidence)
        self._restart()
        if finding := doubter.scan_to_drift(old, evidence.labels, evidence.groups)[1]:
            incident.reversion = ResolutionTest(finding.override, finding.group)
            self._size_up_reversion(evidence)
            return
        incidents.pop()
        self._memory.has_recovered = True
        self._layers[-1].age = OUTCOMES_KEPT  # it must not learn from the time of the change
        lead = incident.reversion.override, incident.reversion.group
        yield Development("resolved", incident, "betting", self.judged, evidence, *lead)


def _first_drift(readings: Readings) -> Finding | None:
    for row in np.flatnonzero(readings.statuses == Status.DRIFT).tolist():
        return Finding(row, int(readings.spans[row]), WRONG, EVERYONE)
    return None
