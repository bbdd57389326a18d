"""One model's outcomes, in the order of judging, as columns."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Outcomes:
    probabilities: NDArray[np.float64]
    labels: NDArray[np.int64]
    received_at: NDArray[np.float64]  # NaN in a file without times

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(*(column[rows] for column in self._columns()))

    def __add__(self, later: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(self._columns(), later._columns(), strict=True)))

    @property
    def wrong(self) -> NDArray[np.bool_]:
        return np.asarray(self.probabilities.argmax(axis=1) != self.labels)

    @classmethod
    def none(cls, classes: int) -> Self:
        return cls(np.empty((0, classes)), np.empty(0, np.int64), np.empty(0))

    def snapshot(self) -> list[bytes]:
        return [column.tobytes() for column in self._columns()]

    @classmethod
    def restore(cls, snapshot: list[bytes], classes: int) -> Self:
        return cls(
            *(
                np.frombuffer(stored, like.dtype).reshape(-1, *like.shape[1:])
                for stored, like in zip(snapshot, cls.none(classes)._columns(), strict=True)
            )
        )

    def _columns(self) -> list[NDArray[Any]]:
        return [getattr(self, column.name) for column in fields(self)]
