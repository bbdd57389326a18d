"""Numbers the subgroups in which a model is watched."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detectors.betting import EVERYONE
from schemas.limits import MAX_SUBGROUPS
from streams.monitoring.drift.outcomes import Outcomes

BLIND = "blind"  # the referrals whose prediction the clinician was not shown


def group_name(attribute: str, group: str) -> str:
    return f"{attribute} = {group}"


def number_of(name: str, known: list[str]) -> int:
    """Add the group if it is new. Past the limit, its referrals are watched only with the rest."""
    if name not in known:
        if len(known) >= MAX_SUBGROUPS and name != BLIND:
            return EVERYONE
        known.append(name)
    return known.index(name) + 1


def blind_number(known: Sequence[str]) -> int:
    """EVERYONE, if no referral has been blind."""
    return known.index(BLIND) + 1 if BLIND in known else EVERYONE


def blind_among(outcomes: Outcomes, known: Sequence[str]) -> NDArray[np.bool_]:
    blind = blind_number(known)
    return np.zeros(len(outcomes), bool) if blind == EVERYONE else outcomes.within(blind)
