"""Says what some outcomes show, in numbers and in a sentence that a clinician can read."""

import math

import numpy as np

from classifier.evaluation.under_triage import chances_of_under_triage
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
from schemas.events import Figures, UnderTriage
from streams.monitoring.drift.outcomes import Outcomes

FEW_MISSING = 0.95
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


def figures_of(
    outcomes: Outcomes, group: int, override: int, table: OverrideTable, scale: Scale
) -> Figures:
    own = outcomes[outcomes.within(group)]
    chances, happened = chances_and_facts(table[override], own.probabilities, own.labels)
    levels = own.levels_under(scale)
    under_triage = UnderTriage(
        observed=(levels > 0).mean(),
        expected=chances_of_under_triage(scale, own.probabilities).mean(),
        by_levels=np.bincount(levels[levels > 0], minlength=len(scale.classes))[1:].tolist(),
    )
    return Figures(
        outcomes=len(own),
        observed=happened.mean(),
        expected=chances.mean(),
        labelled_share=outcomes.labelled_share,
        assumed_agreed=int(own.assumed.sum()),
        under_triage=under_triage if scale.ranks else None,
    )


def sentence(figures: Figures, since: Onset, group: str | None, override: int, scale: Scale) -> str:
    when = f"outcome {since.position:,}"
    if since.received_at:
        when = f"{since.received_at.day} {since.received_at:%B %Y}"
    who = f"{figures.outcomes:,} referrals" + (f" in the group {group}" if group else "")
    what = _OVERRIDES.get(override)
    what = what or f"were marked {scale.classes[override - TO_CLASS]} against the prediction"
    text = f"Since {when}, {figures.observed:.0%} of {who} {what}; "
    text += f"the model expected {figures.expected:.0%}"
    if (under := figures.under_triage) and under.observed > under.expected:
        if override != MORE_URGENT:
            text += f"; under-triage was {under.observed:.0%} against {under.expected:.0%} expected"
        if far := sum(under.by_levels[1:]):
            text += f", with {far:,} under-triaged by two levels or more"
    if figures.labelled_share < FEW_MISSING:
        rest = ", and the rest count as agreed" if figures.assumed_agreed else ""
        text += f" ({figures.labelled_share:.0%} of referrals had labels{rest})"
    return f"{text}."
