"""Under-triage: the clinician's label is more urgent than the model's answer."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from schemas import Scale


def levels_under(scale: Scale, predicted: ArrayLike, labels: ArrayLike) -> NDArray[np.int64]:
    """By how many levels. It is negative for over-triage, and 0 if the classes have no order."""
    ranks = np.array(scale.ranks or [0] * len(scale.classes))
    return np.asarray(ranks[np.asarray(predicted)] - ranks[np.asarray(labels)])


def chances_of_under_triage(
    scale: Scale, rows: NDArray[np.float64], shown: NDArray[np.int64]
) -> NDArray[np.float64]:
    """What each row of probabilities forecasts for the class that was shown."""
    levels = levels_under(scale, shown[:, None], range(len(scale.classes)))
    return np.asarray((rows * (levels > 0)).sum(axis=1))
