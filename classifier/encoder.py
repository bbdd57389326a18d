"""Where training starts: a pretrained BERT, or the one inside an earlier model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from classifier.manifest import Architecture
from classifier.tokens import Reader

# Under the names that transformers' BERT gives them, plus "head.*", "words.*" and "blend".
Weights = Mapping[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Encoder:
    name: str
    architecture: Architecture
    reader: Reader
    weights: Weights
