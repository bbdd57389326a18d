"""A rule for erring on the urgent side, by as much as a site asks for."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from classifier.evaluation.under_triage import levels_under
from schemas import InputError, Scale


@dataclass(frozen=True)
class OperatingPoint:
    """Suggests the least urgent level that leaves a chance under `risk` of a more urgent label.

    It is never less urgent than the likeliest class.
    """

    max_under_triage: float
    risk: float

    @classmethod
    def fit(
        cls, rows: NDArray[np.float64], labels: NDArray[np.int64], scale: Scale, limit: float
    ) -> Self:
        """Allow the most risk that keeps the expected under-triage of new cases within `limit`.

        This is conformal risk control: one imagined case that is always under-triaged stands
        for the next one.
        """
        ranks = np.array(scale.ranks)
        # A case is under-triaged once `risk` exceeds the chance of its own level or a higher one.
        tipping = _at_least_as_urgent(rows, scale)[np.arange(len(labels)), ranks[labels]]
        tipping[levels_under(scale, rows.argmax(axis=1), labels) <= 0] = 1.0
        allowed = math.floor(limit * (len(labels) + 1)) - 1
        if allowed < 0:
            raise InputError(
                f"under-triage of at most {limit:g} takes {math.ceil(1 / limit)} calibration cases "
                f"to promise, and there are {len(labels)}"
            )
        return cls(limit, float(np.sort(tipping)[allowed]))

    def suggest(self, rows: NDArray[np.float64], scale: Scale) -> NDArray[np.intp]:
        """A class's index for each row of probabilities."""
        ranks = np.array(scale.ranks)
        safe = (_at_least_as_urgent(rows, scale)[:, :-1] < self.risk).sum(axis=1)
        return np.asarray(ranks.argsort()[np.minimum(safe, ranks[rows.argmax(axis=1)])])


def _at_least_as_urgent(rows: NDArray[np.float64], scale: Scale) -> NDArray[np.float64]:
    return rows[:, np.argsort(np.array(scale.ranks))].cumsum(axis=1)
