"""The interface that every detector has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detectors import snapshots
from detectors.outcomes import Labels, Rows, checked_outcome, checked_outcomes
from detectors.status import Readings, Status, Statuses

# Indexing this is several times faster than calling `Status`.
_STATUSES = tuple(Status)


class Detector(ABC):
    """Watches a classifier's outcomes, in order, for concept drift.

    An outcome is the vector of predicted probabilities and the index of the true class. The
    prediction is the likeliest class, and the first of them in a tie. Bad input raises ValueError
    and changes nothing, even when it is one row of a batch. A detector restarts by itself after a
    drift. It is not safe to share between threads.

    A subclass gives its settings and the arrays that hold all of its state, and implements
    `_advance`.
    """

    name: ClassVar[str]

    def __init__(self, settings: tuple[float, ...], state: tuple[NDArray[Any], ...]) -> None:
        self._settings = tuple(float(setting) for setting in settings)
        self._state = state
        self._latest = Readings.blank(1, with_evidence=False)

    def update(self, probabilities: ArrayLike, label: int | np.integer) -> Status:
        """Take one outcome and return the status after it."""
        rows, labels = checked_outcome(probabilities, label)
        self._advance(rows, labels, self._latest)
        return _STATUSES[self._latest.statuses.item()]

    def update_many(self, rows: ArrayLike, labels: ArrayLike) -> Statuses:
        """Take one outcome a row, and return the statuses that `update` would have."""
        return self.scan(rows, labels, with_evidence=False).statuses

    def scan(self, rows: ArrayLike, labels: ArrayLike, with_evidence: bool = True) -> Readings:
        """Do as `update_many` does, and also give each signal's span and the evidence."""
        rows, labels = checked_outcomes(rows, labels)
        readings = Readings.blank(len(rows), with_evidence)
        self._advance(rows, labels, readings)
        return readings

    def snapshot(self) -> bytes:
        """Return the state, whose size does not grow with the stream."""
        state = snapshots.bytes_of(self._state)
        return snapshots.pack(self.name, self._settings, state)

    def restore(self, snapshot: bytes) -> None:
        """Go on from a snapshot of the same kind of detector with the same settings.

        Anything else raises ValueError and changes nothing.
        """
        state = snapshots.unpack(self.name, self._settings, snapshot)
        if len(state) != sum(array.nbytes for array in self._state):
            raise ValueError(f"the snapshot has the wrong size for this {self.name}")
        snapshots.fill(self._state, state)

    @abstractmethod
    def _advance(self, rows: Rows, labels: Labels, readings: Readings) -> None:
        """Take checked outcomes, and write every one's status and span."""


class Stateful(Protocol):
    @property
    def name(self) -> str: ...

    def snapshot(self) -> bytes: ...

    def restore(self, snapshot: bytes) -> None: ...


def snapshot_all(detectors: Iterable[Stateful]) -> dict[str, bytes]:
    return {detector.name: detector.snapshot() for detector in detectors}


def restore_all(detectors: Iterable[Stateful], snapshots: Mapping[str, bytes]) -> None:
    """One that is new, or whose settings have changed, starts afresh."""
    for detector in detectors:
        with suppress(KeyError, ValueError):
            detector.restore(snapshots[detector.name])
