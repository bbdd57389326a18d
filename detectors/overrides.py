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


def distinct_overrides(table: OverrideTable) -> list[int]:
    """Those that can happen, less repeats. Of two classes, "more urgent" is one of the classes."""
    last = {table[override].tobytes(): override for override in range(len(table))}
    return sorted(override for override in last.values() if table[override].any())


def chances_and_facts(
    override: NDArray[np.bool_],
    rows: NDArray[np.float64],
    labels: NDArray[np.int64],
    predicted: NDArray[np.intp] | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """For one override of a table: each outcome's chance of it, and whether it happened.

    `predicted` is needed where `rows` are a corrected forecast, whose likeliest class may differ.
    """
    predicted = rows.argmax(axis=1) if predicted is None else predicted
    return (rows * override[predicted]).sum(axis=1), override[predicted, labels]


def log_ratios(
    chances: NDArray[np.float64], happened: NDArray[np.bool_], changes: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Each outcome's evidence for each change, along a new last axis.

    A change is a factor on the override's odds, and a further share that is overridden.
    """
    odds, shares = changes[..., 0], changes[..., 1]
    chances, happened = chances[..., None], happened[..., None]
    kept = (1 - shares) * np.where(happened, odds, 1.0) / (1 + (odds - 1) * chances)
    return np.asarray(np.log(kept + shares * happened / chances))
