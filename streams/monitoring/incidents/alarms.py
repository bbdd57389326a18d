"""Runs the detectors that can open an incident, as far as the first alarm of any."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors import BettingDetector, Detector, Status
from detectors.betting import Slack
from detectors.cohorts.affected import Cohort
from detectors.cohorts.cohort_betting import GROUP_WAGERS, TERM_WAGERS, CohortDetector
from detectors.cohorts.memberships import Memberships
from detectors.detector import restore_all, snapshot_all
from detectors.outcomes import Rows
from schemas import Scale
from streams.monitoring.detector_list import new_detectors
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.rules import MonitorRules

# Groups and terms together may raise as many false alarms as the bets on everyone.
COHORT_THRESHOLD_FACTOR = 2


class Alarm(NamedTuple):
    detector: str
    row: int
    span: int = 0  # of one about everyone: the watched outcomes since its onset
    suspect: Cohort | None = None  # of one about a cohort


class Watch(NamedTuple):
    """Outcomes, and what the detectors are to expect of them."""

    outcomes: Outcomes
    forecast: Rows
    slack: Slack
    published_forecast: Rows  # for the detectors that are run as their papers say
    watched: NDArray[np.bool_]
    in_cohorts: bool


class Alarms:
    def __init__(self, scale: Scale, rules: MonitorRules, snapshots: Mapping[str, bytes]) -> None:
        self._scale, self._rules, self._overall = scale, rules, list[Detector]()
        threshold = COHORT_THRESHOLD_FACTOR * rules.labels_between_false_alarms
        self._groups, self._terms = (
            CohortDetector(wagers, threshold, len(scale.classes), scale.ranks)
            for wagers in (GROUP_WAGERS, TERM_WAGERS)
        )
        self.restart_overall()
        restore_all([*self._overall, self._groups, self._terms], snapshots)

    def blank_evidence(self, outcomes: int) -> dict[str, NDArray[np.float64]]:
        names = [each.name for each in self._overall] + [self._terms.name]
        return {name: np.full(outcomes, np.nan) for name in names}

    def snapshots(self) -> dict[str, bytes]:
        in_use = (each for each in (self._groups, self._terms) if each.has_begun)
        return snapshot_all([*self._overall, *in_use])

    def betting(self, slack: Slack) -> BettingDetector:
        detector = BettingDetector(self._rules.labels_between_false_alarms, ranks=self._scale.ranks)
        detector.slack = slack
        return detector

    def first(self, watch: Watch, evidence: Mapping[str, NDArray[np.float64]]) -> Alarm | None:
        """No detector is left beyond it. Each one's `evidence` is filled in, a value an outcome."""
        early: list[Detector | CohortDetector] = [*self._overall, self._groups]
        before = [detector.snapshot() for detector in early]
        first, end = None, len(watch.outcomes)
        for detector in (*early, self._terms):  # the last is too large to copy, and stops itself
            alarm = self._scan(detector, watch, end, evidence)
            if alarm and (first is None or alarm.row < first.row):
                first, end = alarm, alarm.row + 1
        if first:
            for detector, snapshot in zip(early, before, strict=True):
                detector.restore(snapshot)
                self._scan(detector, watch, end, evidence)
        return first

    def restart(self, changed: Cohort) -> None:
        """Forget what the change has shown, so that it is neither found again nor learned."""
        self.restart_overall()
        for detector, keys in zip((self._groups, self._terms), changed, strict=True):
            detector.restart(None if changed.is_everyone else keys)

    def restart_overall(self) -> None:
        every = new_detectors(self.betting(Slack.for_cases(0)))
        self._overall = [each for each in every if each.name in self._rules.alarm_detectors]

    def accept(self, cohort: Cohort) -> None:
        """Its misfit is known, so it is to raise no more alarms."""
        for detector, keys in zip((self._groups, self._terms), cohort, strict=True):
            for key in keys:
                detector.accept(key)

    def _scan(
        self,
        detector: Detector | CohortDetector,
        watch: Watch,
        end: int,
        evidence: Mapping[str, NDArray[np.float64]],
    ) -> Alarm | None:
        if isinstance(detector, CohortDetector):
            is_on = watch.in_cohorts and BettingDetector.name in evidence
            return self._scan_cohorts(detector, watch, end, evidence) if is_on else None
        rows, forecast = np.flatnonzero(watch.watched[:end]), watch.published_forecast
        if isinstance(detector, BettingDetector):
            detector.slack, forecast = watch.slack, watch.forecast
        readings = detector.scan(forecast.take(rows, axis=0), watch.outcomes.labels[rows])
        evidence[detector.name][:] = np.nan
        evidence[detector.name][rows] = readings.evidence
        for row in np.flatnonzero(readings.statuses == Status.DRIFT).tolist():
            return Alarm(detector.name, int(rows[row]), int(readings.spans[row]))
        return None

    def _scan_cohorts(
        self,
        detector: CohortDetector,
        watch: Watch,
        end: int,
        evidence: Mapping[str, NDArray[np.float64]],
    ) -> Alarm | None:
        outcomes, is_terms = watch.outcomes, detector is self._terms
        has_any = outcomes.has_note if is_terms else outcomes.groups.any(axis=1)
        if not len(rows := np.flatnonzero((watch.watched & has_any)[:end])):
            return None
        if is_terms:
            cohorts = Memberships.of(outcomes.terms[rows].tolist())
        else:
            cohorts = Memberships.of_table(outcomes.groups[rows])
        levels, alarm = detector.scan_to_drift(watch.forecast[rows], outcomes.labels[rows], cohorts)
        shared = evidence[detector.name if is_terms else BettingDetector.name]
        shared[rows] = np.fmax(shared[rows], levels)
        if alarm is None:
            return None
        if is_terms:
            return Alarm(detector.name, int(rows[alarm.row]), suspect=Cohort(terms=(alarm.key,)))
        return Alarm(BettingDetector.name, int(rows[alarm.row]), suspect=Cohort((alarm.key,)))
