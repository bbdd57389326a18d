"""Bends a model's probabilities to fit the labels that it has since been given."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

TEMPERATURES = (0.8, 1.0, 1.25, 1.6, 2.0, 2.6, 3.5)
CORRECTION_STEPS = 25
TRUST_AFTER_A_CHANGE = 5.0
UNSEEN_CASES = 0.02  # keeps every label possible after every prediction


@dataclass(frozen=True)
class Correction:
    """A temperature, and then for each class the shares of it that are labelled as each class.

    The first mends overconfidence. The second follows a policy, such as "all one level up".
    """

    temperature: float
    moves: list[list[float]]

    @classmethod
    def fit(cls, rows: NDArray[np.float64], labels: NDArray[np.int64], trust: float) -> Correction:
        """`trust` is the number of cases that speak for leaving the probabilities as they are."""
        classes = rows.shape[1]
        prior = trust / classes * np.eye(classes) + UNSEEN_CASES
        labelled_as, fits = np.eye(classes)[labels], []
        for temperature in TEMPERATURES:
            tempered, moves = _temper(rows, temperature), (np.eye(classes) + 1 / classes) / 2
            for _ in range(CORRECTION_STEPS):  # expectation and maximisation
                origins = tempered * moves.T[labels]
                counts = (origins / origins.sum(axis=1, keepdims=True)).T @ labelled_as + prior
                moves = counts / counts.sum(axis=1, keepdims=True)
            fit = np.log((tempered * moves.T[labels]).sum(axis=1)).sum()
            plausibility = (prior * np.log(moves)).sum() - trust / 8 * np.log(temperature) ** 2
            fits.append((fit + plausibility, cls(temperature, moves.tolist())))
        return max(fits, key=lambda fit: fit[0])[1]

    def apply(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(_temper(rows, self.temperature) @ np.array(self.moves)).clip(max=1)


def _temper(rows: NDArray[np.float64], temperature: float) -> NDArray[np.float64]:
    powers: NDArray[np.float64] = rows ** (1 / temperature)
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))
