"""Says what some outcomes show, in numbers and in a sentence that a clinician can read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detectors.cohorts.affected import Cohort
from detectors.overrides import (
    LESS_URGENT,
    MORE_URGENT,
    ONE_LEVEL_DOWN,
    ONE_LEVEL_UP,
    TO_CLASS,
    WRONG,
    OverrideTable,
)
from schemas import Onset, Scale, time_at
from schemas.events import WITHHELD, Figures, UnderTriage
from schemas.terms import MIN_REFERRALS_A_TERM
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.drift.totals import Totals
from streams.monitoring.notes.notes import Terms
from streams.wording import percent

FEW_MISSING = 0.95
# Where fewer could have had an override, as with a rare outcome, a share of all says nothing.
FEW_COULD = 0.2
_OVERRIDES = {
    WRONG: "were given another label than predicted",
    MORE_URGENT: "were marked more urgent than predicted",
    LESS_URGENT: "were marked less urgent than predicted",
    ONE_LEVEL_UP: "were marked one level more urgent than predicted",
    ONE_LEVEL_DOWN: "were marked one level less urgent than predicted",
}


def onset_at(position: int, received_at: float) -> Onset:
    dated = not math.isnan(received_at)
    return Onset(position=position, received_at=time_at(received_at) if dated else None)


def since(onset: Onset) -> str:
    if onset.received_at:
        return f"Since {onset.received_at.day} {onset.received_at:%B %Y}"
    return f"Since outcome {onset.position:,}"


def shared_terms(outcomes: Outcomes, cohort: Cohort) -> Terms:
    """Those that enough of these referrals share to be shown."""
    shared_by = {key: outcomes.within(Cohort(terms=(key,))).sum() for key in cohort.terms}
    return tuple(key for key, count in shared_by.items() if count >= MIN_REFERRALS_A_TERM)


@dataclass(frozen=True)
class Description:
    """Of one override in one cohort."""

    totals: Totals
    cohort: Cohort
    override: int
    scale: Scale
    table: OverrideTable
    group_names: Sequence[str]  # of groups 1, 2 and so on

    @cached_property
    def figures(self) -> Figures:
        totals, cases = self.totals, max(1, self.totals.outcomes)
        under_triage = UnderTriage(
            observed=totals.under / cases,
            expected=totals.expected_under / cases,
            by_levels=totals.by_levels,
        )
        return Figures(
            outcomes=totals.outcomes,
            observed=totals.overridden / cases,
            expected=totals.expected / cases,
            labelled_share=totals.labelled_share,
            assumed_agreed=totals.assumed,
            under_triage=under_triage if self.scale.ranks else None,
        )

    @property
    def groups(self) -> list[str]:
        return [self.group_names[number - 1] for number in self.cohort.groups]

    def sentence(self, onset: Onset) -> str:
        text = f"{since(onset)}, {self._shares() if self.cohort.is_everyone else self._counts()}"
        figures = self.figures
        if figures.labelled_share < FEW_MISSING:
            rest = ", and the rest count as agreed" if figures.assumed_agreed else ""
            text += f" ({figures.labelled_share:.0%} of referrals had labels{rest})"
        return f"{text}."

    @property
    def _what(self) -> str:
        return _OVERRIDES.get(self.override) or f"were marked {self._class} against the prediction"

    @property
    def _class(self) -> str:
        return self.scale.classes[self.override - TO_CLASS]

    def _shares(self) -> str:
        figures, totals = self.figures, self.totals
        could = np.array(totals.predicted) * self.table[self.override].any(axis=1)
        text = f"{percent(figures.observed)} of {totals.outcomes:,} referrals {self._what}; "
        text += f"the model expected {percent(figures.expected)}"
        if 0 < could.sum() < FEW_COULD * totals.outcomes:
            what = _OVERRIDES.get(self.override) or f"were marked {self._class}"
            who = " or ".join(self.scale.classes[index] for index in np.flatnonzero(could))
            text = f"{totals.overridden:,} of the {could.sum():,} referrals that were predicted "
            text += f"{who} {what}; the model expected {_about(totals.expected)}"
        if (under := figures.under_triage) and under.observed > under.expected:
            is_the_same = under.observed == figures.observed
            if not (is_the_same and math.isclose(under.expected, figures.expected)):
                shares = percent(under.observed), percent(under.expected)
                text += f"; under-triage was {shares[0]} against {shares[1]} expected"
            if far := sum(under.by_levels[1:]):
                text += f", with {far:,} under-triaged by two levels or more"
        return text

    def _counts(self) -> str:
        totals, what = self.totals, self._what
        seen, expected = totals.overridden, totals.expected
        if self.override >= TO_CLASS:  # a reader counts those that agree too
            what = f"were marked {self._class}"
            seen, expected = totals.marked, totals.expected_marked
        who = [f"in the group {name}" for name in self.groups]
        who += [f"that mention {WITHHELD}"] * bool(self.cohort.terms)
        text = f"{seen:,} of {totals.outcomes:,} referrals {' or '.join(who)} {what}; "
        return f"{text}the model expected {_about(expected)}"


def _about(count: float) -> str:
    return "under 1" if count < 0.5 else f"{count:,.0f}"
