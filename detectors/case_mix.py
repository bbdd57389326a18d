"""Virtual drift: the referrals have changed, whether or not the model still fits them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtrc

from detectors import snapshots
from detectors.outcomes import checked_rows

MIX_BLOCK = 400  # predictions; enough to see a tenth of them move
CONFIDENCE_EDGES = (0.6, 0.85)
MAX_REFERENCE = 5000  # after this the reference stands still, so that slow change shows too
# A block must differ beyond chance (about one block in 100,000) and by enough to matter.
MIX_ALPHA = 8.5e-6
MIN_SHARE_MOVED = 0.1


class Mix(NamedTuple):
    """The share of predictions in each class, and the accuracy that their confidence implies."""

    shares: NDArray[np.float64]
    expected_accuracy: float


class MixComparison(NamedTuple):
    """On the block that ends at `row`."""

    row: int
    shifted: bool
    now: Mix
    usual: Mix


class CaseMixDetector:
    """Compares each block of predictions with the model's first ones. It needs no labels.

    Predictions are counted by class and confidence, and the two counts go to a chi-squared test.
    The CDDM paper leaves such a detector as future work. A shift is no proof that the model is
    wrong, so it is only ever a reason to warn. Bad input raises ValueError and changes nothing.

    Examples
    --------
    >>> comparisons = CaseMixDetector(2).update_many([[0.9, 0.1]] * 800 + [[0.45, 0.55]] * 400)
    >>> [(v.row, v.shifted, round(v.now.expected_accuracy, 2)) for v in comparisons]
    [(799, False, 0.9), (1199, True, 0.55)]
    """

    name = "case_mix"

    def __init__(self, classes: int) -> None:
        # For the reference and the open block: each cell's predictions and summed confidence.
        self._tallies = np.zeros((2, 2, classes, len(CONFIDENCE_EDGES) + 1))

    @property
    def expected_accuracy(self) -> float | None:
        """Of the latest predictions, once there are a few."""
        reference, block = self._tallies
        tally = block if block[0].sum() >= MIX_BLOCK / 8 else reference
        return _mix(tally).expected_accuracy if tally[0].sum() else None

    def update_many(self, rows: ArrayLike) -> list[MixComparison]:
        probabilities = checked_rows(rows)
        if not len(probabilities):
            return []
        if probabilities.shape[1] != (classes := self._tallies.shape[2]):
            raise ValueError(f"each row must have {classes} probabilities")
        predicted = probabilities.argmax(axis=1)
        confidence = probabilities[np.arange(len(predicted)), predicted]
        reference, block = self._tallies
        cells = predicted * block.shape[2] + np.searchsorted(CONFIDENCE_EDGES, confidence)
        comparisons, start = [], 0
        while start < len(cells):
            end = min(len(cells), start + MIX_BLOCK - int(block[0].sum()))
            for tally, weights in zip(block, (None, confidence[start:end]), strict=True):
                tally += np.bincount(cells[start:end], weights, tally.size).reshape(tally.shape)
            start = end
            if block[0].sum() < MIX_BLOCK:
                break
            shifted = reference.any() and _differ(reference[0].ravel(), block[0].ravel())
            if reference.any():
                comparisons.append(
                    MixComparison(end - 1, bool(shifted), _mix(block), _mix(reference))
                )
            if not shifted and reference[0].sum() < MAX_REFERENCE:
                reference += block
            block[:] = 0
        return comparisons

    def snapshot(self) -> bytes:
        return snapshots.pack(self.name, self._tallies.shape, self._tallies.tobytes())

    def restore(self, snapshot: bytes) -> None:
        state = snapshots.unpack(self.name, self._tallies.shape, snapshot)
        self._tallies[:] = np.frombuffer(state).reshape(self._tallies.shape)


def _mix(tally: NDArray[np.float64]) -> Mix:
    counts, confidence = tally
    return Mix(counts.sum(axis=1) / counts.sum(), float(confidence.sum() / counts.sum()))


def _differ(usual: NDArray[np.float64], now: NDArray[np.float64]) -> bool:
    pooled = (usual + now) / (usual.sum() + now.sum())
    gaps = (now / now.sum() - usual / usual.sum())[pooled > 0]
    chi_squared = (gaps**2 / pooled[pooled > 0]).sum() / (1 / now.sum() + 1 / usual.sum())
    p_value = chdtrc(max(1, len(gaps) - 1), chi_squared)
    return bool(p_value < MIX_ALPHA and abs(gaps).sum() / 2 >= MIN_SHARE_MOVED)
