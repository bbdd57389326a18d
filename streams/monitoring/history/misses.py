"""Agreement and under-triage among some referrals, as counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from classifier.evaluation.under_triage import levels_under
from schemas import Scale

Confusion = Mapping[tuple[int, int], int]  # by label, and the level that was shown


class Rate(NamedTuple):
    number: int
    among: int

    @property
    def share(self) -> float | None:
        return self.number / self.among if self.among else None


@dataclass(frozen=True)
class Misses:
    """All but `agreed` are None where the classes have no order."""

    agreed: Rate
    under: Rate | None = None
    far_under: Rate | None = None  # by two levels or more
    urgent_missed: Rate | None = None  # of those that clinicians gave the most urgent class

    @classmethod
    def of(cls, confusion: Confusion, scale: Scale) -> Self:
        labels, shown = np.array(list(confusion), int).reshape(-1, 2).T
        counts = np.array(list(confusion.values()), int)

        def rate(chosen: NDArray[np.bool_], among: NDArray[np.bool_] | bool = True) -> Rate:
            return Rate(int((counts * chosen * among).sum()), int((counts * among).sum()))

        if not scale.ranks:
            return cls(rate(labels == shown))
        levels, is_urgent = levels_under(scale, shown, labels), labels == scale.ranks.index(0)
        return cls(
            rate(labels == shown), rate(levels > 0), rate(levels > 1), rate(levels > 0, is_urgent)
        )
