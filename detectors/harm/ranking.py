"""How well a model tells the classes apart, one outcome at a time."""

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import compiled
from detectors.outcomes import Labels, Rows

RIVALS = 64  # the outcomes just before, with which each is compared


@compiled
def ranking_losses(rows: Rows, labels: Labels) -> NDArray[np.float64]:
    """The share of recent outcomes with other labels that had a higher chance of this one's label.

    Ties count half, so the mean is 1 less the AUC, whatever the mix of classes. It is NaN for an
    outcome of a class that most recent ones have: there are few to compare it with, and where one
    class is rare, those few would be counted again and again.

    >>> rows = np.array([[0.9, 0.1]] * 64 + [[0.6, 0.4], [0.9, 0.1]])
    >>> ranking_losses(rows, np.array([0] * 64 + [1, 0]))[-2:]
    array([ 0., nan])
    """
    losses = np.full(len(rows), np.nan)
    for i in range(RIVALS, len(rows)):
        label, rivals, ahead = labels[i], 0, 0.0
        for j in range(i - RIVALS, i):
            is_rival = labels[j] != label
            rivals += is_rival
            ahead += is_rival * (
                (rows[j, label] > rows[i, label]) + (rows[j, label] >= rows[i, label])
            )
        if 3 * rivals >= RIVALS:
            losses[i] = ahead / (2 * rivals)
    return losses
