"""The cases as training sees them."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from classifier.tokens import Reading
from classifier.training.splitting import Split


@dataclass(frozen=True)
class Examples:
    readings: Sequence[Reading]
    features: Tensor
    labels: Tensor
    classes: int
    split: Split
