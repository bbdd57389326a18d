"""The ways in which a clinician can overrule a prediction, and the forecast chance of each.

Agreement is never one of them. So clinicians who copy the prediction can hide a change, but
cannot cause an alarm.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

WRONG, MORE_URGENT, LESS_URGENT, ONE_LEVEL_UP, ONE_LEVEL_DOWN = range(5)
TO_CLASS = 5  # plus a class's index: the label is that class, and the prediction is not

# Whether an override has happened, by override, predicted class and label.
OverrideTable = NDArray[np.bool_]


def override_table(classes: int, ranks: Sequence[int] | None) -> OverrideTable:
    """`ranks` gives each class's place by urgency. Without it, no label is more or less urgent."""
    order = np.zeros(classes) if ranks is None else np.array(ranks)
    wrong = ~np.eye(classes, dtype=bool)
    to_class = wrong & np.eye(classes, dtype=bool)[:, None]
    rise = order[:, None] - order
    return np.array([wrong, rise > 0, rise < 0, rise == 1, rise == -1, *to_class])


def chances_and_facts(
    override: NDArray[np.bool_], rows: NDArray[np.float64], labels: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """For one override of a table: each outcome's chance of it, and whether it happened."""
    predicted = rows.argmax(axis=1)
    return (rows * override[predicted]).sum(axis=1), override[predicted, labels]
