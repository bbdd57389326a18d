"""Answers notes with a trained model, without torch."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from classifier.calibration.pathway import follow_pathways
from classifier.cases import Note
from classifier.familiarity.familiarity import Familiarity
from classifier.familiarity.vocabulary import Vocabulary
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

    def __init__(
        self,
        manifest: Manifest,
        reader: Reader,
        engine: Engine,
        familiarity: Familiarity | None = None,
    ) -> None:
        self.manifest = manifest
        self.reader = reader
        self._engine = engine
        self._familiarity = familiarity

    @classmethod
    def load(cls, folder: Path, threads: int | None = None) -> Self:
        manifest = verify(folder)
        try:
            reader = Reader.load(folder / TOKENIZER, manifest.text)
            familiarity = Familiarity.load(folder, manifest, Vocabulary(reader.pieces()))
            return cls(manifest, reader, Engine(folder / GRAPH, threads), familiarity)
        except Exception as error:  # the libraries' errors share no narrower base class
            raise InputError(
                f"the model in {folder} is whole, but does not load here ({error}); "
                "check the free memory and the versions of onnxruntime and tokenizers"
            ) from None

    def predict(self, notes: Sequence[Note]) -> Answers:
        features = encode(self.manifest.feature_encodings, notes)
        cut = np.zeros(len(notes), dtype=np.bool_)
        refusals: list[str | None] = [None] * len(notes)
        scores = np.full((len(notes), len(self.manifest.scale.classes)), np.nan)

        def read_and_score(share: list[int]) -> None:
            readings = {index: self.reader.read(notes[index].text) for index in share}
            for index, reading in readings.items():
                cut[index], refusals[index] = reading.cut, reading.refusal
            if read := [index for index in share if not refusals[index]]:
                scores[read], reasons = self._score([readings[n] for n in read], features[read])
                for index, reason in zip(read, reasons, strict=True):
                    refusals[index] = reason

        # Tokenising inside each share overlaps with the other threads' arithmetic.
        ends = np.cumsum([len(note.text) for note in notes]) // SHARE_CHARACTERS
        shares = [list(share) for _, share in groupby(range(len(notes)), ends.__getitem__)]
        deque(self._engine.map(read_and_score, shares), maxlen=0)
        for index in np.flatnonzero(~np.isfinite(scores).all(axis=1)):
            refusals[index] = refusals[index] or MODEL_FAILED
        scores[[refusal is not None for refusal in refusals]] = np.nan
        rows, correction = self.manifest.calibration.apply(scores), self.manifest.correction
        rows = correction.apply(rows) if correction else rows
        return Answers(follow_pathways(self.manifest.pathways, notes, rows), cut, refusals)

    def _score(
        self, readings: list[Reading], features: NDArray[np.float32]
    ) -> tuple[NDArray[np.float32], list[str | None]]:
        """Each one's class scores, and why they are not to be used."""
        try:
            outputs = [
                self._engine.outputs([readings[index] for index in batch], features[batch])
                for batch in batches(readings)
            ]
        except Exception:  # the engine's errors share no narrower base class
            if len(readings) == 1:
                return np.zeros((1, len(self.manifest.scale.classes)), np.float32), [MODEL_FAILED]
            alone = [self._score([r], row[None]) for r, row in zip(readings, features, strict=True)]
            return np.concatenate([rows for rows, _ in alone]), [why for _, [why] in alone]
        scores = np.concatenate([output[0] for output in outputs])
        if self._familiarity is None:
            return scores, [None] * len(readings)
        states = [states for output in outputs for states in output[1:]]
        return scores, self._familiarity.refusals(readings, states)
