"""The open incidents of one model, and what the monitor expects of its labels while they last."""

from dataclasses import dataclass
from functools import reduce
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from detectors.betting import Slack
from detectors.cohorts.affected import Cohort, Stretch
from detectors.overrides import OverrideTable, chances_and_facts
from schemas.terms import MIN_REFERRALS_A_TERM
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.incidents.alarms import Watch
from streams.monitoring.incidents.corrections import Layer, forecast
from streams.monitoring.incidents.resolution import Overrides, ResolutionTest

# No correction fits every policy. Each further alarm widens the slack, so that they die out.
DOUBT_PER_ALARM = 4
# A correction from fewer is too rough to hold each word and group to.
CASES_TO_WATCH_COHORTS = 300

IncidentKind = Literal["real", "miscalibrated", "degraded"]


class Incident(msgspec.Struct):
    kind: IncidentKind
    id: str  # given with its first event
    onset: int  # a position
    onset_received_at: float
    layer: Layer  # of use only if it touches everyone
    resolution: ResolutionTest
    cohort: Cohort = msgspec.field(default_factory=Cohort)
    further_alarms: int = msgspec.field(default=0, name="warnings")


@dataclass(frozen=True)
class Expectations:
    """Under an incident of everyone's, a corrected forecast. One of a cohort's sets it aside."""

    table: OverrideTable
    calibration_cases: int
    baseline: Layer
    open: list[Incident]  # oldest first

    @property
    def everyones(self) -> list[Incident]:
        return [incident for incident in self.open if incident.cohort.is_everyone]

    @property
    def layers(self) -> list[Layer]:
        return [self.baseline, *(incident.layer for incident in self.everyones)]

    @property
    def slack(self) -> Slack:
        for incident in self.everyones[-1:]:
            return Slack.for_cases(incident.layer.cases / DOUBT_PER_ALARM**incident.further_alarms)
        return Slack.for_cases(self.calibration_cases + self.baseline.cases)

    def before(self, incident: Incident) -> Expectations:
        earlier = self.open[: [each is incident for each in self.open].index(True)]
        return Expectations(self.table, self.calibration_cases, self.baseline, earlier)

    def unaffected(self, outcomes: Outcomes) -> NDArray[np.bool_]:
        """Those that are in no cohort with an open incident."""
        own = [each.cohort for each in self.open if not each.cohort.is_everyone]
        if not own:
            return np.ones(len(outcomes), bool)
        return ~outcomes.within(reduce(Cohort.joined, own))

    def explained(self, outcomes: Outcomes) -> NDArray[np.bool_]:
        changed = [each.cohort for each in self.open if each.kind == "real"]
        return (
            outcomes.within(reduce(Cohort.joined, changed))
            if changed
            else np.zeros(len(outcomes), bool)
        )

    def concerned(self, incident: Incident, outcomes: Outcomes) -> NDArray[np.bool_]:
        cohort = incident.cohort
        return self.unaffected(outcomes) if cohort.is_everyone else outcomes.within(cohort)

    def watch(self, outcomes: Outcomes) -> Watch:
        rows, layer, is_usual = forecast(self.layers, outcomes), self.layers[-1], not self.everyones
        # With no correction yet, it is too soon to know what is normal now.
        watched = self.unaffected(outcomes) & (is_usual or layer.correction is not None)
        published = outcomes.probabilities if is_usual else rows
        in_cohorts = is_usual or layer.cases >= CASES_TO_WATCH_COHORTS
        return Watch(outcomes, rows, self.slack, published, watched, in_cohorts)

    def stretch(self, outcomes: Outcomes, counted: NDArray[np.bool_]) -> Stretch:
        """A return towards the model's own forecast is no new change."""
        forecasts = [forecast(layers, outcomes) for layers in (self.layers[:1], self.layers)]
        predicted = outcomes.probabilities.argmax(axis=1)
        counted = counted & ~outcomes.is_a_copy
        columns = predicted, outcomes.labels, forecasts, counted, *outcomes.memberships
        return Stretch(self.table, *columns, MIN_REFERRALS_A_TERM)

    def overrides(self, incident: Incident, outcomes: Outcomes) -> Overrides:
        """The incident's own override, under the forecast that stood before it."""
        test, rows = incident.resolution, forecast(self.before(incident).layers, outcomes)
        override, predicted = self.table[test.override], outcomes.probabilities.argmax(axis=1)
        counts = self.concerned(incident, outcomes) & override.any(axis=1)[predicted]
        counts &= test.counts_assumed | ~outcomes.assumed
        return Overrides(*chances_and_facts(override, rows, outcomes.labels, predicted), counts)
