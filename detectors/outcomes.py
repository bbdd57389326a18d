"""Checks outcomes, and gives them the one array layout that the kernels are compiled for."""

from typing import Final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detectors.compiled import compiled

Rows = NDArray[np.float64]
Labels = NDArray[np.int64]

# Probabilities logged to two decimals are each off by up to half a hundredth. Detectors stand
# alone, so a test holds these two to the limits on messages in `schemas.limits`.
SUM_SLACK_PER_CLASS = 0.005
# With many classes that allowance would let through scores that are not probabilities at all.
MAX_SUM_SLACK = 0.1

_FAULTS = (
    "every probability must be a number from 0 to 1",
    "the probabilities must sum to 1",
    "the label must be a class's index, from 0 to one less than the number of probabilities",
)
_NO_FAULT = -1
# numba would compile again for each other layout, and for read-only arrays.
_LAYOUT: Final = ("C_CONTIGUOUS", "ALIGNED", "WRITEABLE")


def checked_outcome(probabilities: ArrayLike, label: int | np.integer) -> tuple[Rows, Labels]:
    """Return one outcome as a batch of one, or raise ValueError."""
    try:
        rows = np.array((probabilities,), np.float64)
    except TypeError, ValueError, OverflowError:
        raise ValueError("the probabilities must be a vector of numbers") from None
    if rows.ndim != 2 or rows.size < 2:
        raise ValueError("the probabilities must be a vector with two or more classes")
    labels = np.array((label,))
    if labels.ndim != 1 or labels.dtype.kind not in "iub":
        raise ValueError("the label must be an integer: a class's index")
    labels = labels.astype(np.int64, copy=False)
    _, fault = _first_fault(rows, labels)
    if fault != _NO_FAULT:
        raise ValueError(_FAULTS[fault])
    return rows, labels


def checked_outcomes(probability_rows: ArrayLike, class_indices: ArrayLike) -> tuple[Rows, Labels]:
    """Return a batch of outcomes as arrays, or raise ValueError that names the first bad row."""
    rows = _as_rows(probability_rows)
    try:
        labels = np.asarray(class_indices)
    except ValueError:
        raise ValueError("the labels must be one integer a row") from None
    if labels.shape == rows.shape[:1] == (0,):
        return np.empty((0, 0)), np.empty(0, np.int64)
    if rows.ndim != 2 or rows.shape[1] < 2:
        raise ValueError(
            f"the probabilities must be one row an outcome, with two or more classes, "
            f"but their shape is {rows.shape}"
        )
    if labels.shape != rows.shape[:1]:
        raise ValueError(f"{len(rows)} rows need one label each, not the shape {labels.shape}")
    if labels.dtype.kind not in "iub":
        raise ValueError("the labels must be integers: class indices")
    labels = np.require(labels, np.int64, _LAYOUT)
    row, fault = _first_fault(rows, labels)
    if fault != _NO_FAULT:
        raise ValueError(f"row {row}: {_FAULTS[fault]}")
    return rows, labels


def checked_rows(probability_rows: ArrayLike) -> Rows:
    """The same check, for predictions that have no labels."""
    rows = _as_rows(probability_rows)
    return checked_outcomes(rows, np.zeros(rows.shape[:1], np.int64))[0]


def _as_rows(probability_rows: ArrayLike) -> Rows:
    try:
        return np.require(np.asarray(probability_rows), np.float64, _LAYOUT)
    except TypeError, ValueError, OverflowError:
        raise ValueError("the probabilities must be rows of numbers, all of one length") from None


@compiled
def _first_fault(rows: Rows, labels: Labels) -> tuple[int, int]:
    """Return the first bad row and the index of its entry in `_FAULTS`."""
    classes = rows.shape[1]
    # The last term keeps a sum that is exactly at the limit from failing on binary rounding.
    tolerance = min(SUM_SLACK_PER_CLASS * classes, MAX_SUM_SLACK) + 1e-6
    for i in range(len(rows)):
        total = 0.0
        for c in range(classes):
            if not 0.0 <= rows[i, c] <= 1.0:
                return i, 0
            total += rows[i, c]
        if abs(total - 1.0) > tolerance:
            return i, 1
        if not 0 <= labels[i] < classes:
            return i, 2
    return 0, _NO_FAULT
