"""Decides when one model's outcomes amount to an incident, and when it is over."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from detectors import BettingDetector, Detector, Status
from detectors.betting import EVERYONE, Finding, Slack
from detectors.detector import restore_all, snapshot_all
from detectors.overrides import WRONG, chances_and_facts, override_table
from detectors.status import Readings
from schemas import Scale
from schemas.events import DriftLevel
from streams.monitoring.detector_list import new_detectors
from streams.monitoring.drift.corrections import REFIT_AGES, Layer, forecast
from streams.monitoring.drift.outcomes import Outcomes, StoredColumns
from streams.monitoring.drift.resolution import EVIDENCE_NEEDED, ResolutionTest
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
    resolution: ResolutionTest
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
    has_recovered: bool = False
    detectors: dict[str, bytes] = {}
    recent: StoredColumns = {}


class Incidents:
    """The results do not depend on how the outcomes are divided into batches."""

    def __init__(
        self,
        scale: Scale,
        calibration_cases: int,
        blind: int,
        rules: MonitorRules,
        memory: IncidentMemory,
        still_open: list[Incident],
    ) -> None:
        self._scale, self._calibration_cases, self._rules = scale, calibration_cases, rules
        self._table = override_table(len(scale.classes), scale.ranks)
        self._blind, self._memory = blind, memory
        self.open = still_open  # at most a `miscalibrated` one, and then a `real` one
        self.recent = Outcomes.none(len(scale.classes)).restored(memory.recent)
        self._restart()
        restore_all(self._detectors, memory.detectors)

    def memory(self) -> IncidentMemory:
        self._memory.detectors = snapshot_all(self._detectors)
        self._memory.recent = self.recent.snapshot()
        return self._memory

    @property
    def judged(self) -> int:
        return self._memory.judged

    def follow(self, outcomes: Outcomes) -> Iterator[Development]:
        """Afterwards `evidence` has each alarm detector's, with groups and corrections."""
        first = self.judged
        self.evidence = {each.name: np.empty(len(outcomes)) for each in self._detectors}
        while len(outcomes):
            refit_at = self._layers[-1].refit_at
            stride = outcomes[: min(MAX_STRIDE, refit_at - self.judged if refit_at else MAX_STRIDE)]
            alarm = self._first_alarm(stride, self.judged - first)
            if alarm:
                stride = stride[: alarm[1].row + 1]
            resolved = self._first_resolution(stride)
            if resolved is not None:
                stride, alarm = stride[: resolved + 1], None
            outcomes = outcomes[len(stride) :]
            self._memory.judged += len(stride)
            self.recent = (self.recent + stride)[-OUTCOMES_KEPT:]
            if alarm:
                yield self._raise(*alarm)
            elif resolved is not None:
                yield from self._resolve()
            refit_at = self._layers[-1].refit_at
            if refit_at and refit_at <= self.judged:
                self._refit()

    @property
    def _layers(self) -> list[Layer]:
        return [self._memory.baseline, *(incident.layer for incident in self.open)]

    def _slack(self, depth: int) -> Slack:
        """For the forecast under that many incidents."""
        if not depth:
            return Slack.for_cases(self._calibration_cases + self._memory.baseline.cases)
        incident = self.open[depth - 1]
        return Slack.for_cases(incident.layer.cases / DOUBT_PER_WARNING**incident.warnings)

    def _betting(self) -> BettingDetector:
        detector = BettingDetector(self._rules.labels_between_false_alarms, ranks=self._scale.ranks)
        detector.random_group = self._blind
        return detector

    def _restart(self) -> None:
        every = new_detectors(self._betting())
        self._detectors = [each for each in every if each.name in self._rules.alarm_detectors]

    def _first_alarm(self, outcomes: Outcomes, first_row: int) -> tuple[str, Finding] | None:
        alarms = []
        for detector in self._detectors:
            levels, finding = self._scan(detector, outcomes)
            self.evidence[detector.name][first_row : first_row + len(outcomes)] = levels
            if finding:
                alarms.append((detector.name, finding))
        return min(alarms, key=lambda named: named[1].row, default=None)

    def _scan(
        self, detector: Detector, outcomes: Outcomes
    ) -> tuple[NDArray[np.float64], Finding | None]:
        incidents = self.open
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
        incidents, evidence = self.open, self.recent[-finding.span :]
        kind: IncidentKind = "real"
        if not incidents and self._never_fitted(finding):
            kind, evidence = "miscalibrated", self.recent
        onset = self.judged - len(evidence) + 1
        lead = finding.override, finding.group
        level: DriftLevel = "drift"
        if incidents and incidents[-1].kind == "real":
            level, incident = "warning", incidents[-1]
            incident.warnings += 1
            same_group = finding.group == incident.layer.group
            incident.layer = Layer(onset, finding.group if same_group else EVERYONE)
        else:
            began, test = float(evidence.received_at[0]), ResolutionTest(*lead)
            test.labelled_share = self.recent.labelled_share
            # If the assuming began with the change, it may only be watering a sample down.
            before = self.recent[: -len(evidence)][-MIN_OUTCOMES_BEFORE:]
            test.counts_assumed = bool(before.assumed.any())
            incidents.append(Incident(kind, "", onset, began, Layer(onset, finding.group), test))
        self._refit()
        self._restart()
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
        layer, incidents = self._layers[-1], self.open
        since = self.recent[layer.since - 1 - self.judged :]
        if not incidents:
            layer.learn_baseline(since, self._calibration_cases)
            return
        layer.learn_change(since)
        if not incidents[-1].warnings:
            self._size_up_resolution(since)

    def _size_up_resolution(self, outcomes: Outcomes) -> None:
        chances, happened, counts = self._old_forecast_on(outcomes)
        self.open[-1].resolution.size_up(chances[counts], happened[counts])

    def _old_forecast_on(
        self, outcomes: Outcomes
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
        """The latest incident's override: its chance before, if it happened, and if it could."""
        incidents = self.open
        resolution, rows = incidents[-1].resolution, forecast(self._layers[:-1], outcomes)
        override = self._table[resolution.override]
        chances, happened = chances_and_facts(override, rows, outcomes.labels)
        counts = outcomes.within(resolution.group) & override.any(axis=1)[rows.argmax(axis=1)]
        counts &= resolution.counts_assumed | ~outcomes.assumed
        return self._slack(len(incidents) - 1).allow(chances), happened, counts

    def _first_resolution(self, outcomes: Outcomes) -> int | None:
        if not self.open:
            return None
        resolution = self.open[-1].resolution
        weak = outcomes.assumed | outcomes.late
        evidence, runs, weak_runs = resolution.scan(*self._old_forecast_on(outcomes), weak)
        enough = np.flatnonzero(evidence >= EVIDENCE_NEEDED)
        row = int(enough[0]) if len(enough) else -1
        resolution.evidence, resolution.run = float(evidence[row]), int(runs[row])
        resolution.weak_run = float(weak_runs[row])
        return row if len(enough) else None

    def _resolve(self) -> Iterator[Development]:
        """One override has died down. The incident is over unless another has taken its place."""
        incidents = self.open
        incident, evidence = incidents[-1], self.recent[-incidents[-1].resolution.run :]
        doubter = self._betting()
        doubter.slack = self._slack(len(incidents) - 1)
        old = forecast(self._layers[:-1], evidence)
        self._restart()
        test = incident.resolution
        test.evidence, test.run = 0.0, 0
        if test.lacks_labels(evidence.labelled_share):
            return
        if finding := doubter.scan_to_drift(old, evidence.labels, evidence.groups)[1]:
            test.override, test.group = finding.override, finding.group
            self._size_up_resolution(evidence)
            return
        incidents.pop()
        self._memory.has_recovered = True
        self._layers[-1].age = OUTCOMES_KEPT  # it must not learn from the time of the change
        lead = test.override, test.group
        yield Development("resolved", incident, "betting", self.judged, evidence, *lead)


def _first_drift(readings: Readings) -> Finding | None:
    for row in np.flatnonzero(readings.statuses == Status.DRIFT).tolist():
        return Finding(row, int(readings.spans[row]), WRONG, EVERYONE)
    return None
