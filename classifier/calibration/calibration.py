"""Turns a network's scores into probabilities that come true as often as they claim."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Standard deviations of the priors. They hold the fit steady on a few dozen cases, and keep the
# bias finite for a class that no case has; a few hundred cases outweigh them.
LOG_TEMPERATURE_PRIOR = 1.0
BIAS_PRIOR = 0.5
MAX_LOG_TEMPERATURE = 5.0  # keeps the line search from overflowing


@dataclass(frozen=True)
class Calibration:
    """softmax(scores / temperature + biases). Log probabilities serve as scores too."""

    temperature: float
    biases: tuple[float, ...]

    @classmethod
    def fit(cls, scores: ArrayLike, labels: ArrayLike) -> Self:
        """Fit to finite scores (cases by classes) and the cases' class indices."""
        from scipy.optimize import minimize  # slow to import, and serving never fits

        logits = np.asarray(scores, dtype=np.float64)
        cases, classes = logits.shape
        # One imagined case of no particular class, so that a clean sweep never means certainty.
        targets = (np.eye(classes)[np.asarray(labels)] * cases + 1 / classes) / (cases + 1)
        priors = np.array([LOG_TEMPERATURE_PRIOR] + [BIAS_PRIOR] * classes) ** -2

        def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            scaled = logits * np.exp(-point[0])
            logs = _log_softmax(scaled + point[1:])
            residuals = np.exp(logs) - targets
            slope = np.array([-(residuals * scaled).sum(), *residuals.sum(axis=0)])
            return (priors * point**2).sum() / 2 - (targets * logs).sum(), slope + priors * point

        bounds = [(-MAX_LOG_TEMPERATURE, MAX_LOG_TEMPERATURE), *[(None, None)] * classes]
        best = minimize(loss, np.zeros(classes + 1), jac=True, bounds=bounds).x
        return cls(float(np.exp(best[0])), tuple(best[1:].tolist()))

    def apply(self, scores: ArrayLike) -> NDArray[np.float64]:
        """The probabilities for each row of scores. A row of NaN stays one."""
        logits = np.asarray(scores, dtype=np.float64) / self.temperature + self.biases
        return np.exp(_log_softmax(logits))


def _log_softmax(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    shifted: NDArray[np.float64] = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted
