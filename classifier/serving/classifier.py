"""Answers notes with a trained model, without torch."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from classifier.cases import Note
from classifier.features import encode
from classifier.manifest import Manifest
from classifier.model_folder import GRAPH, TOKENIZER, verify
from classifier.serving.onnx_runtime import Engine, batches
from classifier.tokens import Reader, Reading
from schemas import InputError

MODEL_FAILED = "the model failed on the text"
SHARE_CHARACTERS = 3000  # a thread takes about three batches at a time


@dataclass(frozen=True)
class Answers:
    """A row a note. Where there is a refusal, the row of probabilities is NaN."""

    probabilities: NDArray[np.float64]  # in the order of the manifest's scale
    cut: NDArray[np.bool_]
    refusals: list[str | None]


class Classifier:
    """A loaded model. Threads may share one."""

    def __init__(self, manifest: Manifest, reader: Reader, engine: Engine) -> None:
        self.manifest = manifest
        self.reader = reader
        self._engine = engine

    @classmethod
    def load(cls, folder: Path, threads: int | None = None) -> Self:
        manifest = verify(folder)
        try:
            reader = Reader.load(folder / TOKENIZER, manifest.text)
            return cls(manifest, reader, Engine(folder / GRAPH, threads))
        except Exception as error:  # the libraries' errors share no narrower base class
            raise InputError(
                f"the model in {folder} is whole, but does not load here ({error}); "
                "check the free memory and the versions of onnxruntime and tokenizers"
            ) from None

    def predict(self, notes: Sequence[Note]) -> Answers:
        features = encode(self.manifest.feature_encodings, notes)
        readings = [Reading()] * len(notes)
        scores = np.full((len(notes), len(self.manifest.scale.classes)), np.nan)

        def read_and_score(share: list[int]) -> None:
            for index in share:
                readings[index] = self.reader.read(notes[index].text)
            for places in batches([readings[index] for index in share]):
                batch = [share[place] for place in places]
                scores[batch] = self._score([readings[index] for index in batch], features[batch])

        # Tokenising inside each share overlaps with the other threads' arithmetic.
        ends = np.cumsum([len(note.text) for note in notes]) // SHARE_CHARACTERS
        shares = [list(share) for _, share in groupby(range(len(notes)), ends.__getitem__)]
        deque(self._engine.map(read_and_score, shares), maxlen=0)
        answered = np.isfinite(scores).all(axis=1)
        scores[~answered] = np.nan
        rows, correction = self.manifest.calibration.apply(scores), self.manifest.correction
        return Answers(
            correction.apply(rows) if correction else rows,
            np.array([reading.cut for reading in readings], dtype=np.bool_),
            [
                None if has_answer else reading.refusal or MODEL_FAILED
                for reading, has_answer in zip(readings, answered, strict=True)
            ],
        )

    def _score(self, readings: list[Reading], features: NDArray[np.float32]) -> NDArray[np.float32]:
        try:
            return self._engine.run(readings, features)
        except Exception:  # the engine's errors share no narrower base class
            if len(readings) == 1:
                return np.full((1, len(self.manifest.scale.classes)), np.nan, dtype=np.float32)
            alone = zip(readings, features, strict=True)
            return np.concatenate([self._score([each], row[None]) for each, row in alone])
