"""The classification head, and its first fit while the encoder stands still.

Fine-tuning from a random head distorts the encoder and wastes epochs. From a fitted one it only
has to improve on a model that already works, which a few dozen cases can do.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from classifier.encoder import Weights
from classifier.examples import Examples
from classifier.regression import FEATURE_SPREAD, Regression

# The prior on a weight from the encoder, for an input of unit spread. There are many hundreds.
SUMMARY_SPREAD = 0.06


@dataclass(frozen=True)
class Head:
    """A linear layer over centred inputs, with its weights in units of their priors."""

    centre: Tensor
    spreads: Tensor
    weight: Tensor
    bias: Tensor

    @classmethod
    def fit(cls, inputs: Tensor, examples: Examples, start: Weights) -> Self:
        """`inputs` has a row for each example: the encoder's summary, then the features."""
        training = inputs[examples.split.training]
        width = inputs.shape[1] - examples.features.shape[1]
        centre = training.mean(dim=0)
        spreads = torch.full_like(centre, FEATURE_SPREAD)
        # The floor is for a file in which every text is the same and only the features differ.
        spreads[:width] = SUMMARY_SPREAD / training[:, :width].std(dim=0).mean().clamp(min=0.01)
        regression = Regression(inputs - centre, spreads, examples.labels, examples.classes)
        weight, bias = regression.fit(examples.split, start.get("head.weight"))
        return cls(centre, spreads, weight / spreads, bias)

    def scores(self, inputs: Tensor, dropout: float = 0.0) -> Tensor:
        scaled = functional.dropout(inputs - self.centre, dropout) * self.spreads
        return functional.linear(scaled, self.weight, self.bias)

    def folded(self) -> Weights:
        """The same function as one plain linear layer."""
        weight = self.weight.detach() * self.spreads
        bias = self.bias.detach() - weight @ self.centre
        return {"head.weight": weight.numpy(), "head.bias": bias.numpy()}
