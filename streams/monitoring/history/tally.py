"""A stretch of outcomes, added up for people to compare with another."""

from collections import Counter
from operator import add
from typing import Self

import msgspec
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from detectors.cohorts.memberships import EVERYONE
from streams.monitoring.drift.outcomes import Outcomes

CONFIDENCE_BANDS = 10


class Sums(msgspec.Struct, array_like=True):
    outcomes: int = 0
    right: int = 0
    confidence: float = 0.0

    @property
    def accuracy(self) -> float:
        return self.right / self.outcomes

    @property
    def expected_accuracy(self) -> float:
        return self.confidence / self.outcomes


class Tally(msgspec.Struct):
    confusion: dict[tuple[int, int], int] = {}  # by label, and the level that was shown
    by_confidence: dict[int, Sums] = {}
    by_group: dict[int, Sums] = {}

    @property
    def overall(self) -> Sums | None:
        return self.by_group.get(EVERYONE)

    @classmethod
    def of(cls, rows: NDArray[np.float64], labels: NDArray[np.int64]) -> Self:
        tally = cls()
        tally._add(rows, labels, rows.argmax(axis=1), np.zeros((len(rows), 0), np.int16))
        return tally

    def __add__(self, other: Tally) -> Tally:
        confusion = dict(Counter(self.confusion) + Counter(other.confusion))
        by_confidence = _merged(self.by_confidence, other.by_confidence)
        return Tally(confusion, by_confidence, _merged(self.by_group, other.by_group))

    def add(self, outcomes: Outcomes) -> None:
        if not len(outcomes):
            return
        self._add(outcomes.probabilities, outcomes.labels, outcomes.shown, outcomes.groups)

    def _add(
        self,
        rows: NDArray[np.float64],
        labels: NDArray[np.int64],
        shown: NDArray[np.int64],
        all_groups: NDArray[np.int16],
    ) -> None:
        right = rows.argmax(axis=1) == labels
        confidence, classes = rows.max(axis=1), rows.shape[1]
        cells, counts = np.unique(labels * classes + shown, return_counts=True)
        seen = {divmod(int(cell), classes): int(n) for cell, n in zip(cells, counts, strict=True)}
        self.confusion = dict(Counter(self.confusion) + Counter(seen))

        bands = np.minimum(confidence * CONFIDENCE_BANDS, CONFIDENCE_BANDS - 1).astype(np.int64)
        _accumulate(self.by_confidence, bands, right, confidence)
        _accumulate(self.by_group, np.full(len(rows), EVERYONE), right, confidence)
        for groups in all_groups.T:
            own = groups != EVERYONE
            _accumulate(self.by_group, groups[own].astype(np.int64), right[own], confidence[own])


def _merged(first: dict[int, Sums], second: dict[int, Sums]) -> dict[int, Sums]:
    return {
        key: Sums(
            *map(
                add, astuple(first.get(key, Sums())), astuple(second.get(key, Sums())), strict=True
            )
        )
        for key in first | second
    }


def _accumulate(
    sums: dict[int, Sums],
    keys: NDArray[np.int64],
    right: NDArray[np.bool_],
    confidence: NDArray[np.float64],
) -> None:
    counts, rights, confidences = (np.bincount(keys, each) for each in (None, right, confidence))
    for key in np.flatnonzero(counts).tolist():
        own = sums.setdefault(key, Sums())
        own.outcomes += int(counts[key])
        own.right += int(rights[key])
        own.confidence += float(confidences[key])
