"""Numbers the subgroups in which a model is watched."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from detectors.cohorts.affected import Cohort
from detectors.cohorts.memberships import EVERYONE
from schemas.groups import group_of
from schemas.limits import MAX_SUBGROUPS
from streams.monitoring.drift.outcomes import Outcomes

BLIND = "blind"  # the referrals whose prediction the clinician was not shown


def group_name(attribute: str, group: str) -> str:
    return f"{attribute} = {group}"


def attribute_of(name: str) -> str:
    return name.partition(" = ")[0]


def number_of(name: str, known: list[str]) -> int:
    """Add the group if it is new. Past the limit, its referrals are watched only with the rest."""
    if name not in known:
        if len(known) >= MAX_SUBGROUPS and name != BLIND:
            return EVERYONE
        known.append(name)
    return known.index(name) + 1


def numbers_of(groups: Mapping[str, Hashable], known: list[str]) -> list[int]:
    """`groups` has each attribute's value."""
    named = ((name, group_of(name, value)) for name, value in groups.items())
    return [number_of(group_name(name, group), known) for name, group in named if group]


def blind_among(outcomes: Outcomes, known: Sequence[str]) -> NDArray[np.bool_]:
    if BLIND not in known:
        return np.zeros(len(outcomes), bool)
    return outcomes.within(Cohort(groups=(known.index(BLIND) + 1,)))
