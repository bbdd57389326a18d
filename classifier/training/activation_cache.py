"""The frozen layers' output, computed once for all epochs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from classifier.cases import Progress
from classifier.serving.onnx_runtime import Engine
from classifier.tokens import Reading


class States(NamedTuple):
    """A vector for each token of some notes, end to end."""

    vectors: torch.Tensor
    window_lengths: torch.Tensor
    note_lengths: torch.Tensor


class ActivationCache:
    """Keeps half-precision vectors in `store`, a file, as long notes can outgrow the memory."""

    def __init__(
        self, outputs: Iterable[NDArray[np.float32]], readings: Sequence[Reading], store: IO[bytes]
    ) -> None:
        """`outputs` has a row for each token of the readings, in order."""
        self._readings = readings
        self._store = store
        self._starts = np.cumsum([0, *map(len, readings)])
        for vectors in outputs:
            store.write(vectors.astype(np.float16).tobytes())
        self._token_bytes = store.tell() // int(self._starts[-1])

    def states(self, notes: Sequence[int]) -> States:
        readings = [self._readings[index] for index in notes]
        content = bytearray()
        for index, reading in zip(notes, readings, strict=True):
            self._store.seek(self._starts[index] * self._token_bytes)
            content += self._store.read(len(reading) * self._token_bytes)
        lengths = list(map(len, readings))
        return States(
            torch.frombuffer(content, dtype=torch.float16).view(sum(lengths), -1).float(),
            torch.tensor([len(window) for reading in readings for window in reading.windows]),
            torch.tensor(lengths),
        )


def cache_trunk(
    trunk: Engine, readings: Sequence[Reading], store: IO[bytes], progress: Progress
) -> ActivationCache:
    def outputs() -> Iterator[NDArray[np.float32]]:
        for done, vectors in trunk.run_in_batches(readings):
            yield vectors
            progress("Reading the notes", done, len(readings))

    return ActivationCache(outputs(), readings, store)
