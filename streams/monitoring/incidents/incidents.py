"""Decides when one model's outcomes amount to an incident, and when it is over."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from detectors import Status
from detectors.cohorts.affected import Cohort, Explanation, Stretch
from detectors.overrides import WRONG, override_table
from schemas import Scale
from schemas.events import DriftLevel
from streams.monitoring.drift.outcomes import Outcomes, StoredColumns
from streams.monitoring.incidents.alarms import Alarm, Alarms
from streams.monitoring.incidents.corrections import (
    FIRST_BASELINE_AGE,
    LEARNED_SHARE,
    REFIT_AGES,
    Layer,
    forecast,
)
from streams.monitoring.incidents.expectations import Expectations, Incident, IncidentKind
from streams.monitoring.incidents.miscalibration import (
    Miscalibration,
    fits_as_given,
    miscalibration_of,
)
from streams.monitoring.incidents.onsets import MIN_OUTCOMES_BEFORE, incident_of, never_fitted
from streams.monitoring.incidents.resolution import ResolutionTest, Trace
from streams.monitoring.notes.notes import Notes
from streams.monitoring.rules import MonitorRules

OUTCOMES_KEPT = REFIT_AGES[-1]
MAX_STRIDE = 4096  # outcomes; what follows an alarm in a stride is scanned again
MAX_OPEN = 8  # a further change then joins the last
NO_RETURN = 3.0  # nats, to show that an alarm under a correction is more than a return to normal


class Development(NamedTuple):
    """A step in an incident, and the outcomes that show it."""

    level: DriftLevel
    incident: Incident
    detector: str
    position: int
    evidence: Outcomes


class IncidentMemory(msgspec.Struct):
    judged: int = 0
    baseline: Layer = msgspec.field(default_factory=lambda: Layer(since=1))
    has_recovered: bool = False
    may_be_miscalibrated: bool = False
    detectors: dict[str, bytes] = {}
    recent: StoredColumns = {}


class Incidents:
    """The results do not depend on how the outcomes are divided into batches."""

    def __init__(
        self,
        scale: Scale,
        calibration_cases: int,
        rules: MonitorRules,
        notes: Notes,
        memory: IncidentMemory,
        still_open: list[Incident],
    ) -> None:
        self._notes, self._memory, self.open = notes, memory, still_open
        self._table = override_table(len(scale.classes), scale.ranks)
        self._expected = Expectations(self._table, calibration_cases, memory.baseline, still_open)
        self._alarms = Alarms(scale, rules, memory.detectors)
        self.recent = Outcomes.restore(len(scale.classes), memory.recent)

    def memory(self) -> IncidentMemory:
        self._memory.detectors = self._alarms.snapshots()
        self._memory.recent = self.recent.snapshot()
        return self._memory

    @property
    def judged(self) -> int:
        return self._memory.judged

    def follow(self, outcomes: Outcomes) -> Iterator[Development]:
        """Afterwards `evidence` has each alarm detector's, with cohorts and corrections.

        And `troubled` says after which outcomes the model's own forecast was in doubt, and
        `explained` which outcomes an open `real` incident was about.
        """
        self.evidence, done = self._alarms.blank_evidence(len(outcomes)), 0
        self.troubled, self.explained = np.zeros((2, len(outcomes)), bool)
        while done < len(outcomes):
            refit_at = self._expected.layers[-1].refit_at
            size = min(MAX_STRIDE, refit_at - self.judged if refit_at else MAX_STRIDE)
            self.troubled[done : done + size] = self._is_troubled
            taken, alarm = self._advance(outcomes[done : done + size], done)
            rows = slice(done, done + taken)
            self.explained[rows] = self._expected.explained(outcomes[rows])
            done += taken
            if alarm:
                yield from self._answer(alarm)
            for incident in [each for each in self.open if each.resolution.has_passed]:
                yield from self._resolve(incident)
            while (refit_at := self._expected.layers[-1].refit_at) and refit_at <= self.judged:
                self._refit()
                yield from self._narrow() if self._expected.everyones else self._check_calibration()
            self.troubled[done - 1] = self._is_troubled

    @property
    def _is_troubled(self) -> bool:
        is_young = self.judged < FIRST_BASELINE_AGE
        return bool(self._expected.everyones) or is_young or self._memory.may_be_miscalibrated

    def _advance(self, stride: Outcomes, first_row: int) -> tuple[int, Alarm | None]:
        """Take outcomes until a resolution test has passed or there is an alarm."""
        traces, end = [self._trace(incident, stride) for incident in self.open], len(stride)
        for incident, trace in zip(self.open, traces, strict=True):
            passed = np.flatnonzero(trace.evidence >= incident.resolution.needed)
            end = int(passed.min(initial=end - 1)) + 1
        evidence = {name: each[first_row : first_row + end] for name, each in self.evidence.items()}
        alarm = self._alarms.first(self._expected.watch(stride[:end]), evidence)
        end = alarm.row + 1 if alarm else end
        for incident, trace in zip(self.open, traces, strict=True):
            incident.resolution.go_to(trace, end - 1)
        self._memory.judged += end
        self.recent = (self.recent + stride[:end])[-OUTCOMES_KEPT:]
        return end, alarm

    def _trace(self, incident: Incident, outcomes: Outcomes) -> Trace:
        overrides = self._expected.overrides(incident, outcomes)
        return incident.resolution.scan(
            incident.cohort, overrides, outcomes.assumed | outcomes.late
        )

    def _answer(self, alarm: Alarm) -> Iterator[Development]:
        recent = self.recent = self.recent.with_terms(self._notes)
        stretch = self._expected.stretch(recent, self._expected.unaffected(recent))
        found = stretch.explain(alarm.suspect)
        if found.cohort.terms and not stretch.can_name(found):
            return  # its gamblers keep their wealth, so it comes up again with the next such note
        if not alarm.suspect and found.cohort.is_everyone:
            found = found._replace(start=int(np.flatnonzero(stretch.counted)[-alarm.span :][0]))
        known = incident_of(found, stretch, self._first_position, self.open)
        known = known or (self.open[-1] if len(self.open) >= MAX_OPEN else None)
        if self._expected.everyones and found.evidence < NO_RETURN:
            self._dismiss(alarm)
        elif known is None:
            kind = self._kind_of(found, stretch)
            start = 0 if kind == "miscalibrated" else found.start
            yield self._open(kind, alarm.detector, found._replace(start=start))
        elif not known.cohort.is_everyone:
            wider = found._replace(cohort=known.cohort.joined(found.cohort))
            yield self._reassign(known, alarm.detector, wider)
        else:
            self._dismiss(alarm)
            if not alarm.suspect:
                self._expected.everyones[-1].further_alarms += 1
                self._refit()

    def _dismiss(self, alarm: Alarm) -> None:
        if alarm.suspect:
            self._alarms.accept(alarm.suspect)
        else:
            self._alarms.restart_overall()

    def _kind_of(self, found: Explanation, stretch: Stretch) -> IncidentKind:
        memory = self._memory
        has_fitted = memory.baseline.correction and not memory.may_be_miscalibrated
        if memory.has_recovered or self._expected.everyones:
            return "real"
        if has_fitted and found.cohort.is_everyone:
            return "real"
        never = never_fitted(found, stretch, self._first_position, self.recent.probabilities)
        return "miscalibrated" if never else "real"

    def _open(self, kind: IncidentKind, detector: str, found: Explanation) -> Development:
        evidence = self.recent[found.start :]
        onset, test = self.judged - len(evidence) + 1, ResolutionTest(found.override)
        test.labelled_share = self.recent.labelled_share
        # If the assuming began with the change, it may only be watering a sample down.
        test.counts_assumed = bool(self.recent[: found.start][-MIN_OUTCOMES_BEFORE:].assumed.any())
        began = float(evidence.received_at[0])
        incident = Incident(kind, "", onset, began, Layer(onset), test, found.cohort)
        self.open.append(incident)
        incident.further_alarms = int(kind == "miscalibrated")  # its errors have no simple shape
        self._begin(incident, found.start)
        return Development("drift", incident, detector, self.judged, evidence)

    def _reassign(self, incident: Incident, detector: str, found: Explanation) -> Development:
        incident.cohort = found.cohort
        start = max(0, min(found.start, self._row_of(incident.onset)))
        self._begin(incident, start)
        return Development("warning", incident, detector, self.judged, self.recent[start:])

    def _begin(self, incident: Incident, start: int) -> None:
        self._size_up(incident, start)
        self._alarms.restart(incident.cohort)
        if incident.cohort.is_everyone:
            self._memory.may_be_miscalibrated = False
            self._refit()

    def _size_up(self, incident: Incident, start: int) -> None:
        parts = self.recent[:start], self.recent[start:]
        overrides = (self._expected.overrides(incident, part) for part in parts)
        incident.resolution.size_up(incident.cohort, *overrides)

    def _refit(self) -> None:
        expected, layer = self._expected, self._expected.layers[-1]
        if any(incident.cohort.terms for incident in self.open):
            self.recent = self.recent.with_terms(self._notes)
        since = self.recent[max(0, self._row_of(layer.since)) :]
        layer.age, older = self.judged - layer.since + 1, since[: round(LEARNED_SHARE * len(since))]
        older = older[expected.unaffected(older)]
        if expected.everyones:
            layer.learn_change(older, expected.everyones[-1].kind == "miscalibrated")
        else:
            layer.learn_baseline(older, expected.calibration_cases)

    def _narrow(self) -> Iterator[Development]:
        """The outcomes that raised an alarm may have been too few to show whom it touches."""
        incident = self._expected.everyones[-1]
        if incident.kind == "real" and (start := self._row_of(incident.onset)) >= 0:
            self.recent = self.recent.with_terms(self._notes)
            since = self.recent[start:]
            before = self._expected.before(incident)
            found = before.stretch(since, self._expected.unaffected(since)).explain()
            if not found.cohort.is_everyone:
                incident.resolution.override = found.override
                yield self._reassign(incident, "betting", found._replace(start=start))

    def _check_calibration(self) -> Iterator[Development]:
        if self.judged < FIRST_BASELINE_AGE:
            return
        found = miscalibration_of(self.recent[self._expected.unaffected(self.recent)])
        is_last_look = self._memory.baseline.refit_at is None
        self._memory.may_be_miscalibrated = found is Miscalibration.POSSIBLE and not is_last_look
        if found is Miscalibration.CLEAR:
            self.recent = self.recent.with_terms(self._notes)
            yield self._open("miscalibrated", "calibration", Explanation(0, 0, WRONG, Cohort()))

    def _resolve(self, incident: Incident) -> Iterator[Development]:
        """One override has died down. The incident is over unless another has taken its place."""
        self.recent, test = self.recent.with_terms(self._notes), incident.resolution
        start, before = max(0, len(self.recent) - test.run), self._expected.before(incident)
        evidence, test.evidence, test.run = self.recent[start:], 0.0, 0
        is_diluted = test.is_diluted(self._expected.overrides(incident, evidence))
        if is_diluted or test.lacks_labels(evidence.labelled_share):
            return
        if incident.kind == "miscalibrated" and not fits_as_given(
            self.recent, incident.layer, start
        ):
            return
        own = evidence[self._expected.concerned(incident, evidence)]
        stretch = before.stretch(own, np.ones(len(own), bool))
        rest = stretch.explain()._replace(start=start)
        if rest.override == test.override and rest.cohort not in (Cohort(), incident.cohort):
            yield self._reassign(incident, "betting", rest)  # it had been drawn too widely
            return
        doubter = self._alarms.betting(before.slack)
        if Status.DRIFT in doubter.update_many(forecast(before.layers, own), own.labels):
            yield from self._change_override(incident, stretch.everyones._replace(start=start))
            return
        self.open[:] = [each for each in self.open if each is not incident]
        self._memory.has_recovered = True
        if incident.cohort.is_everyone:
            self._alarms.restart(incident.cohort)
            for layer in before.layers:
                layer.age = OUTCOMES_KEPT  # it must not learn from the time of the change
        yield Development("resolved", incident, "betting", self.judged, evidence)

    def _change_override(self, incident: Incident, found: Explanation) -> Iterator[Development]:
        """No detector watches a cohort that has an incident, so its next change is found here."""
        cohort = incident.cohort
        known = ((each.cohort, each.resolution.override) for each in self.open)
        is_news = not cohort.is_everyone and (cohort, found.override) not in known
        incident.resolution.override = found.override
        self._size_up(incident, found.start)
        if is_news and len(self.open) < MAX_OPEN:
            yield self._open("real", "betting", found._replace(cohort=cohort))

    @property
    def _first_position(self) -> int:
        return self.judged - len(self.recent) + 1

    def _row_of(self, position: int) -> int:
        """In `recent`. It is negative for one that is no longer there."""
        return position - self._first_position
