"""The classification head, and its first fit while the encoder stands still.

Fine-tuning from a random head distorts the encoder and wastes epochs. From a fitted one it only
has to improve on a model that already works, which a few dozen cases can do.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from classifier.network.encoder import Weights
from classifier.network.regression import FEATURE_SPREAD, Regression
from classifier.training.examples import Examples
from schemas import InputError

# The prior on a weight from the encoder, for an input of unit spread. There are many hundreds.
SUMMARY_SPREAD = 0.06
INITIAL_SPREAD = 0.02  # BERT's, for a new layer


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


@dataclass(frozen=True)
class PaperHead:
    """The paper's: BERT's own pooler on the first token, frozen, then dropout and a new layer."""

    pooler_weight: Tensor
    pooler_bias: Tensor
    weight: Tensor
    bias: Tensor

    @classmethod
    def start(cls, examples: Examples, start: Weights) -> Self:
        """A parent's head is carried on, with new rows and columns for new classes and features."""
        if "pooler.dense.weight" not in start:
            raise InputError("this encoder has no pooler, which the paper's --network reads")
        pooler = [torch.tensor(start[f"pooler.dense.{part}"]) for part in ("weight", "bias")]
        columns = len(pooler[0]) + examples.features.shape[1]
        weight = INITIAL_SPREAD * torch.randn(examples.classes, columns)
        bias = torch.zeros(examples.classes)
        if (known := start.get("paper_head.weight")) is not None:
            weight[: known.shape[0], : known.shape[1]] = torch.tensor(known)
            bias[: len(known)] = torch.tensor(start["paper_head.bias"])
        return cls(pooler[0], pooler[1], weight, bias)

    def scores(self, inputs: Tensor, dropout: float = 0.0) -> Tensor:
        width = len(self.pooler_bias)
        pooled = functional.linear(inputs[:, :width], self.pooler_weight, self.pooler_bias).tanh()
        read = torch.cat([functional.dropout(pooled, dropout), inputs[:, 2 * width :]], dim=1)
        return functional.linear(read, self.weight, self.bias)

    def folded(self) -> Weights:
        weight, bias = (each.detach().numpy().copy() for each in (self.weight, self.bias))
        return {"paper_head.weight": weight, "paper_head.bias": bias}
