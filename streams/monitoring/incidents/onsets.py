"""When a misfit began: with the model, with an incident that is open, or only lately.

Each function takes the `stretch` of recent outcomes, and the position of the first of them.
"""

from collections.abc import Sequence
from dataclasses import replace

from detectors.cohorts.affected import Explanation, Stretch
from detectors.outcomes import Rows
from streams.monitoring.incidents.expectations import Incident

MIN_OUTCOMES_BEFORE = 30  # fewer cannot show that the model ever fitted
# In nats, what it takes to show a later start. A cohort has few cases to show it with.
AFTER_AN_INCIDENT, AFTER_THE_FIRST_OUTCOME, AFTER_A_COHORTS_FIRST = 6.0, 6.0, 1.5


def incident_of(
    found: Explanation, stretch: Stretch, first_position: int, still_open: Sequence[Incident]
) -> Incident | None:
    """The one that this is more of, rather than a change of its own."""
    for incident in reversed(still_open):
        own, new = stretch.table[[incident.resolution.override, found.override]]
        is_alike = incident.cohort.is_everyone or (own <= new).all() or (new <= own).all()
        row = max(0, incident.onset - first_position)
        if is_alike and stretch.evidence_of_a_start(found, row) < AFTER_AN_INCIDENT:
            return incident
    return None


def never_fitted(found: Explanation, stretch: Stretch, first_position: int, as_given: Rows) -> bool:
    """Whether the model's own probabilities fit no better before the onset than after it."""
    evidence = replace(stretch, forecasts=[as_given]).evidence_of_a_start(found, 0)
    if found.cohort.is_everyone:
        before = first_position - 1 + found.start
        return before < MIN_OUTCOMES_BEFORE or evidence < AFTER_THE_FIRST_OUTCOME
    # In an older model, a cohort has a baseline of its own, or is new.
    return first_position == 1 and evidence < AFTER_A_COHORTS_FIRST
