"""What a detector says about each outcome."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Statuses = NDArray[np.int8]
Spans = NDArray[np.int64]


class Status(IntEnum):
    STABLE = 0
    WARNING = 1
    DRIFT = 2


class Readings(NamedTuple):
    """One status and one span an outcome.

    The span of a warning or a drift is how many of the latest outcomes, that one included, lie
    since the estimated onset. The span of a stable outcome is 0.
    """

    statuses: Statuses
    spans: Spans
