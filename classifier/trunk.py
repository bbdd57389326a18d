"""The frozen layers' output, computed once for all epochs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
import torch

from classifier.cases import Progress
from classifier.engine import Engine, batches
from classifier.tokens import Reading


@dataclass(frozen=True)
class States:
    """A vector for each token of some notes, end to end."""

    vectors: torch.Tensor
    window_lengths: torch.Tensor
    note_lengths: torch.Tensor


class TrunkCache:
    """Keeps half-precision vectors in `store`, a file, as long notes can outgrow the memory."""

    def __init__(
        self, trunk: Engine, readings: Sequence[Reading], store: IO[bytes], progress: Progress
    ) -> None:
        self._readings = readings
        self._store = store
        self._starts = np.cumsum([0, *map(len, readings)])
        for batch in batches(readings):
            vectors = trunk.run([readings[index] for index in batch]).astype(np.float16)
            store.write(vectors.tobytes())
            progress("Reading the notes", batch[-1] + 1, len(readings))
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
