"""One model's outcomes, in the order of judging, as columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from classifier.evaluation.under_triage import levels_under
from detectors.betting import EVERYONE
from schemas import Scale

StoredColumns = dict[str, tuple[tuple[int, ...], bytes]]  # each one's shape and bytes, by name


@dataclass(frozen=True)
class Outcomes:
    probabilities: NDArray[np.float64]
    labels: NDArray[np.int64]
    received_at: NDArray[np.float64]  # NaN in a file without times
    unjudged: NDArray[np.int64]  # how many of the model's referrals had so far had no label
    groups: NDArray[np.int16]  # a row an outcome
    assumed: NDArray[np.bool_]  # it had no label, and counts as agreed
    late: NDArray[np.bool_]  # it came after newer ones had been judged

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def __add__(self, later: Self) -> Self:
        width = max(self.groups.shape[1], later.groups.shape[1])
        first, second = vars(self._widened(width)), vars(later._widened(width))
        return type(self)(*(np.concatenate([first[name], second[name]]) for name in first))

    @property
    def wrong(self) -> NDArray[np.bool_]:
        return np.asarray(self.probabilities.argmax(axis=1) != self.labels)

    @property
    def labelled_share(self) -> float:
        """Of the model's referrals from the first of these to the last."""
        labelled = int((~self.assumed).sum())
        return labelled / max(1, labelled + int(self.unjudged[-1] - self.unjudged[0]))

    def levels_under(self, scale: Scale) -> NDArray[np.int64]:
        return levels_under(scale, self.probabilities.argmax(axis=1), self.labels)

    def within(self, group: int) -> NDArray[np.bool_]:
        return np.asarray((self.groups == group).any(axis=1) | (group == EVERYONE))

    @classmethod
    def none(cls, classes: int) -> Self:
        counts, groups, flags = np.empty(0, np.int64), np.empty((0, 0), np.int16), np.empty(0, bool)
        return cls(np.empty((0, classes)), counts, np.empty(0), counts, groups, flags, flags)

    def snapshot(self) -> StoredColumns:
        return {name: (column.shape, column.tobytes()) for name, column in vars(self).items()}

    def restored(self, snapshot: StoredColumns) -> Self:
        columns = {
            name: np.frombuffer(stored, getattr(self, name).dtype).reshape(shape)
            for name, (shape, stored) in snapshot.items()
        }
        return replace(self, **columns)

    def _widened(self, width: int) -> Self:
        if width == self.groups.shape[1]:
            return self
        return replace(
            self, groups=np.pad(self.groups, [(0, 0), (0, width - self.groups.shape[1])])
        )
