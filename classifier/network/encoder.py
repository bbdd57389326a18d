"""Where training starts: a pretrained BERT, or the one inside an earlier model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from classifier.manifest import Architecture
from classifier.tokens import Reader

# Under the names that transformers' BERT gives them, plus those of our head or of the paper's.
Weights = Mapping[str, NDArray[np.float32]]
_HEADS = ("head.", "words.", "blend", "paper_head.")


@dataclass(frozen=True)
class Encoder:
    name: str
    architecture: Architecture
    reader: Reader
    weights: Weights

    def cut_to(self, depth: int) -> Self:
        dropped = (f"encoder.layer.{index}." for index in range(depth, self.architecture.depth))
        architecture = self.architecture.model_copy(update={"depth": depth})
        return replace(self._without(tuple(dropped)), architecture=architecture)

    def without_head(self) -> Self:
        return self._without(_HEADS)

    def _without(self, prefixes: tuple[str, ...]) -> Self:
        kept = {key: array for key, array in self.weights.items() if not key.startswith(prefixes)}
        return replace(self, weights=kept)
