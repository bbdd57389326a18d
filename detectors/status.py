"""What a detector says about each outcome."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Statuses = NDArray[np.int8]
Spans = NDArray[np.int64]
Evidence = NDArray[np.float64]


class Status(IntEnum):
    STABLE = 0
    WARNING = 1
    DRIFT = 2


class Readings(NamedTuple):
    """A status, a span and the evidence after each outcome.

    The span of a warning or a drift is how many of the latest outcomes, that one included, lie
    since the estimated onset. The span of a stable outcome is 0. The evidence is how far the
    detector's statistic has come towards its threshold for a drift, from 0 to 1.
    """

    statuses: Statuses
    spans: Spans
    evidence: Evidence

    @classmethod
    def blank(cls, outcomes: int, with_evidence: bool = True) -> Readings:
        evidence = np.zeros(outcomes if with_evidence else 0)
        return cls(np.zeros(outcomes, np.int8), np.zeros(outcomes, np.int64), evidence)
