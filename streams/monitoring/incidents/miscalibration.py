"""Finds a model that never fitted, though it has no excess of errors for a detector to bet on.

Class weights or shrinkage leave too few errors, and so do clinicians who copy the prediction. But
copying thins every kind of error alike, and a recalibration cannot do that.
"""

from enum import Enum

import numpy as np
from numpy.typing import NDArray

from classifier.calibration.calibration import Calibration
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.incidents.corrections import Layer, forecast, scores_of

COPIED_SHARES = np.linspace(0, 0.99, 34)
# What a recalibration must save: in nats beyond one a class, which chance gives it; and as a share
# of the log loss, where it saves up to 0.023 for a model that was calibrated on 200 cases.
POSSIBLE_NATS, CLEAR_NATS, CLEAR_SHARE = 2.0, 8.0, 0.03
LEAD_OVER_COPYING = 3.0
CLEARLY_BETTER, NO_WORSE = 6.0, 3.0  # nats too


class Miscalibration(Enum):
    NONE, POSSIBLE, CLEAR = range(3)


def miscalibration_of(outcomes: Outcomes) -> Miscalibration:
    if outcomes.assumed.any() or not len(outcomes):
        return Miscalibration.NONE
    rows, labels, classes = outcomes.probabilities, outcomes.labels, outcomes.probabilities.shape[1]
    as_given, gaps = _log_chances(rows, labels), np.eye(classes)[labels] - rows
    confidence_gaps = (gaps * scores_of(rows)).sum(axis=1, keepdims=True)
    slopes = np.hstack([gaps, confidence_gaps])
    # A fit would import SciPy's optimiser, which takes longer than a small file does.
    if (slopes.sum(axis=0) ** 2 <= 2 * POSSIBLE_NATS * (slopes**2).sum(axis=0)).all():
        return Miscalibration.NONE
    scores, shares = scores_of(rows), COPIED_SHARES[:, None]
    gains = _log_chances(Calibration.fit(scores, labels).apply(scores), labels) - as_given
    copied = scores_of((1 - shares) * np.exp(as_given) + shares * ~outcomes.wrong) - as_given
    gain, lead = gains.sum() - classes, gains.sum() - copied.sum(axis=1).max()
    if gain < POSSIBLE_NATS or lead < 1:
        return Miscalibration.NONE
    # A change part of the way through is another matter.
    from_the_start = gains[: len(gains) // 2].sum() >= gains.sum() / 5
    is_large = gain >= CLEAR_NATS - CLEAR_SHARE * as_given.sum()
    is_clear = is_large and from_the_start and lead >= LEAD_OVER_COPYING
    return Miscalibration.CLEAR if is_clear else Miscalibration.POSSIBLE


def fits_as_given(recent: Outcomes, correction: Layer, start: int) -> bool:
    """As well as its correction does: clearly from the row `start` on, or else over them all."""
    corrected = _log_chances(forecast([correction], recent), recent.labels)
    gains = _log_chances(recent.probabilities, recent.labels) - corrected
    return bool(gains[start:].sum() >= CLEARLY_BETTER or gains.sum() >= -NO_WORSE)


def _log_chances(rows: NDArray[np.float64], labels: NDArray[np.int64]) -> NDArray[np.float64]:
    return scores_of(rows[np.arange(len(rows)), labels])
