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
    chances_and_facts,
)
from schemas import Onset, Scale, time_at
from schemas.events import WITHHELD, Figures, UnderTriage
from schemas.terms import MIN_REFERRALS_A_TERM
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.notes.notes import Terms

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


def percent(share: float) -> str:
    """With enough digits to tell a rare thing from none."""
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


@dataclass(frozen=True)
class Description:
    """Of one override, among those of the `outcomes` that are in the cohort."""

    outcomes: Outcomes
    cohort: Cohort
    override: int
    scale: Scale
    table: OverrideTable
    group_names: Sequence[str]  # of groups 1, 2 and so on

    @cached_property
    def _own(self) -> Outcomes:
        return (
            self.outcomes
            if self.cohort.is_everyone
            else self.outcomes[self.outcomes.within(self.cohort)]
        )

    @cached_property
    def figures(self) -> Figures:
        own, scale = self._own, self.scale
        chances, happened = chances_and_facts(
            self.table[self.override], own.probabilities, own.labels
        )
        levels, cases = own.levels_under(scale), max(1, len(own))
        under_triage = UnderTriage(
            observed=(levels > 0).sum() / cases,
            expected=own.chances_of_under_triage(scale).sum() / cases,
            by_levels=np.bincount(levels[levels > 0], minlength=len(scale.classes))[1:].tolist(),
        )
        return Figures(
            outcomes=len(own),
            observed=happened.sum() / cases,
            expected=chances.sum() / cases,
            labelled_share=self.outcomes.labelled_share,
            assumed_agreed=int(own.assumed.sum()),
            under_triage=under_triage if scale.ranks else None,
        )

    @property
    def groups(self) -> list[str]:
        return [self.group_names[number - 1] for number in self.cohort.groups]

    @property
    def terms(self) -> Terms:
        """Those that enough of these referrals share to be shown."""
        shared_by = {key: self._own.within(Cohort(terms=(key,))).sum() for key in self.cohort.terms}
        return tuple(key for key, count in shared_by.items() if count >= MIN_REFERRALS_A_TERM)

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
        figures, own = self.figures, self._own
        seen, expected = (share * len(own) for share in (figures.observed, figures.expected))
        predicted = own.probabilities.argmax(axis=1)
        could = predicted[self.table[self.override].any(axis=1)[predicted]]
        text = f"{percent(figures.observed)} of {len(own):,} referrals {self._what}; "
        text += f"the model expected {percent(figures.expected)}"
        if 0 < len(could) < FEW_COULD * len(own):
            what = _OVERRIDES.get(self.override) or f"were marked {self._class}"
            who = " or ".join(self.scale.classes[index] for index in np.unique(could))
            text = f"{seen:,.0f} of the {len(could):,} referrals that were predicted {who} {what}; "
            text += f"the model expected {_about(expected)}"
        if (under := figures.under_triage) and under.observed > under.expected:
            if (under.observed, under.expected) != (figures.observed, figures.expected):
                shares = percent(under.observed), percent(under.expected)
                text += f"; under-triage was {shares[0]} against {shares[1]} expected"
            if far := sum(under.by_levels[1:]):
                text += f", with {far:,} under-triaged by two levels or more"
        return text

    def _counts(self) -> str:
        own, what = self._own, self._what
        seen, expected = (s * len(own) for s in (self.figures.observed, self.figures.expected))
        if (label := self.override - TO_CLASS) >= 0:  # a reader counts those that agree too
            what = f"were marked {self._class}"
            seen, expected = (own.labels == label).sum(), own.probabilities[:, label].sum()
        who = [f"in the group {name}" for name in self.groups]
        who += [f"that mention {WITHHELD}"] * bool(self.cohort.terms)
        text = f"{seen:,.0f} of {len(own):,} referrals {' or '.join(who)} {what}; "
        return f"{text}the model expected {_about(expected)}"


def _about(count: float) -> str:
    return "under 1" if count < 0.5 else f"{count:,.0f}"
