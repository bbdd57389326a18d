"""One model's outcomes, in the order of judging, as columns."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

EVERYONE = 0  # the group that all are in. It also pads a row of `Outcomes.groups`.


@dataclass(frozen=True)
class Outcomes:
    probabilities: NDArray[np.float64]
    labels: NDArray[np.int64]
    received_at: NDArray[np.float64]  # NaN in a file without times
    unjudged: NDArray[np.int64]  # how many referrals had so far passed without being judged
    groups: NDArray[np.int16]  # a row an outcome

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> Self:
        return type(self)(*(column[rows] for column in self._columns()))

    def __add__(self, later: Self) -> Self:
        width = max(self.groups.shape[1], later.groups.shape[1])
        both = zip(self._widened(width)._columns(), later._widened(width)._columns(), strict=True)
        return type(self)(*map(np.concatenate, both))

    @property
    def wrong(self) -> NDArray[np.bool_]:
        return np.asarray(self.probabilities.argmax(axis=1) != self.labels)

    def levels_under(self, ranks: tuple[int, ...] | None) -> NDArray[np.int64]:
        """For each number of levels from 1 up, the outcomes that were under-triaged by as many."""
        if ranks is None:
            return np.zeros(0, np.int64)
        order = np.array(ranks)
        levels = order[self.probabilities.argmax(axis=1)] - order[self.labels]
        return np.bincount(levels[levels > 0], minlength=len(ranks))[1:]

    def within(self, group: int) -> NDArray[np.bool_]:
        return np.asarray((self.groups == group).any(axis=1) | (group == EVERYONE))

    @classmethod
    def none(cls, classes: int) -> Self:
        counts = np.empty(0, np.int64)
        return cls(np.empty((0, classes)), counts, np.empty(0), counts, np.empty((0, 0), np.int16))

    def snapshot(self) -> list[tuple[tuple[int, ...], bytes]]:
        return [(column.shape, column.tobytes()) for column in self._columns()]

    @classmethod
    def restore(cls, snapshot: list[tuple[tuple[int, ...], bytes]]) -> Self:
        columns: list[Any] = [
            np.frombuffer(stored, like.dtype).reshape(shape)
            for (shape, stored), like in zip(snapshot, cls.none(0)._columns(), strict=True)
        ]
        return cls(*columns)

    def _columns(self) -> list[NDArray[Any]]:
        return [getattr(self, column.name) for column in fields(self)]

    def _widened(self, width: int) -> Self:
        if width == self.groups.shape[1]:
            return self
        return replace(
            self, groups=np.pad(self.groups, [(0, 0), (0, width - self.groups.shape[1])])
        )
