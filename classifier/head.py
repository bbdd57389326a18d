"""The classification head, and its first fit while the encoder stands still.

Fine-tuning from a random head distorts the encoder and wastes epochs. From a fitted one it only
has to improve on a model that already works, which a few dozen cases can do.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from classifier.encoder import Weights

# Prior precisions of a weight on an input of unit spread, from cautious to free.
PENALTIES = (3000.0, 1000.0, 300.0, 100.0, 30.0)
# A few columns of features must be heard beside many hundreds from the text.
FEATURE_GAIN = 15.0
# The parent's scores are worth more than any one input, so mixing them is nearly free.
MIXING_PENALTY = 1.0
BIAS_PENALTY = 0.05  # only keeps the bias finite for a class with no cases
FIT_STEPS = 60


@dataclass(frozen=True)
class Head:
    """A linear layer over inputs that are first centred and scaled."""

    centre: Tensor
    gain: Tensor
    weight: Tensor
    bias: Tensor

    def scores(self, inputs: Tensor, dropout: float = 0.0) -> Tensor:
        scaled = functional.dropout(inputs - self.centre, dropout) * self.gain
        return functional.linear(scaled, self.weight, self.bias)

    def folded(self) -> Weights:
        """The same function as one plain linear layer."""
        weight = self.weight.detach() * self.gain
        bias = self.bias.detach() - weight @ self.centre
        return {"head.weight": weight.numpy(), "head.bias": bias.numpy()}


def fit_heads(
    inputs: Tensor, labels: Tensor, classes: int, text_width: int, start: Weights
) -> Iterator[Head]:
    """Logistic regressions on `inputs` (text, then features), one for each penalty.

    If `start` has a head, each is a mixture of that head's class scores plus a small correction.
    So what the parent knew is kept, even when the labels have all moved by a level.
    """
    centre = inputs.mean(dim=0)
    gain = torch.full_like(centre, FEATURE_GAIN)
    gain[:text_width] = 1 / inputs[:, :text_width].std(dim=0).mean()
    scaled = (inputs - centre) * gain

    known = torch.tensor(start["head.weight"]) if "head.weight" in start else torch.zeros(0, 0)
    inherited = functional.pad(known, (0, len(gain) - known.shape[1])) / gain
    unchanged = torch.eye(classes, len(known))

    for penalty in PENALTIES:
        # Each column is scaled by its prior's spread, so one penalty serves and L-BFGS is quick.
        basis = torch.cat([scaled / penalty**0.5, scaled @ inherited.T / MIXING_PENALTY**0.5], 1)
        found, bias = _regress(basis, scaled @ (unchanged @ inherited).T, labels)
        correction, mixing = found.split([len(gain), len(known)], dim=1)
        weight = correction / penalty**0.5 + (unchanged + mixing / MIXING_PENALTY**0.5) @ inherited
        yield Head(centre, gain, weight, bias)


def _regress(inputs: Tensor, offsets: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The weights and biases that best correct `offsets`, under a unit normal prior."""
    weight = torch.zeros(offsets.shape[1], inputs.shape[1], requires_grad=True)
    bias = torch.zeros(offsets.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weight, bias], max_iter=FIT_STEPS, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        scores = offsets + functional.linear(inputs, weight, bias)
        prior = (weight.square().sum() + BIAS_PENALTY * bias.square().sum()) / 2
        total = functional.cross_entropy(scores, labels) + prior / len(labels)
        torch.autograd.backward(total)
        return total

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    return weight.detach(), bias.detach()
