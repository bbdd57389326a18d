"""Which cohorts each outcome is in. A cohort is known only by a number, its key."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.int64]

EVERYONE = 0  # no cohort has this key


@dataclass(frozen=True)
class Memberships:
    """Pairs of an outcome's row and a key, in the order of the rows. No pair is repeated."""

    outcomes: int
    rows: NDArray[np.int64]
    keys: Keys

    @classmethod
    def of(cls, keys_by_row: Sequence[Collection[int]]) -> Self:
        sizes = np.fromiter(map(len, keys_by_row), np.int64, len(keys_by_row))
        keys = np.fromiter(chain.from_iterable(keys_by_row), np.int64, sizes.sum())
        return cls(len(sizes), np.arange(len(sizes)).repeat(sizes), keys)

    @classmethod
    def of_table(cls, table: NDArray[np.integer]) -> Self:
        """A row an outcome, which EVERYONE pads."""
        rows, columns = table.nonzero()
        return cls(len(table), np.ascontiguousarray(rows), table[rows, columns].astype(np.int64))

    def __getitem__(self, part: slice) -> Self:
        start, end, _ = part.indices(self.outcomes)
        pairs = slice(*np.searchsorted(self.rows, [start, end]))
        return type(self)(end - start, self.rows[pairs] - start, self.keys[pairs])

    def only(self, chosen: NDArray[np.bool_]) -> Self:
        """The other outcomes keep their rows, and are in no cohort."""
        return self._pairs(chosen[self.rows])

    def of_keys(self, keys: Keys) -> Self:
        return self._pairs(np.isin(self.keys, keys))

    def within(self, keys: Sequence[int]) -> NDArray[np.bool_]:
        """Whether each outcome is in any of these."""
        found = np.zeros(self.outcomes, bool)
        found[self.rows[np.isin(self.keys, keys)] if keys else []] = True
        return found

    def _pairs(self, kept: NDArray[np.bool_]) -> Self:
        return type(self)(self.outcomes, self.rows[kept], self.keys[kept])
