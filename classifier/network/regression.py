"""Logistic regression that can start from what a parent model knew."""

from dataclasses import dataclass

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from classifier.calibration.calibration import Calibration
from classifier.evaluation.metrics import log_losses
from classifier.training.splitting import Split

# How far to widen the priors, from cautious to free. The calibration cases choose.
FREEDOMS = (0.3, 0.6, 1.0, 2.0, 3.5)
FEATURE_SPREAD = 1.0  # the prior on a feature's weight: its column may move the odds threefold
BIAS_PENALTY = 0.05  # only keeps the bias finite for a class with no cases
FIT_STEPS = 60


@dataclass(frozen=True)
class Regression:
    inputs: Tensor  # a row a case; dense and centred, or sparse
    spreads: Tensor  # the prior's standard deviation for each column; 0 leaves one out
    labels: Tensor
    classes: int

    def fit(self, split: Split, parent: ArrayLike | None) -> tuple[Tensor, Tensor]:
        """The weights and biases that do best on the calibration cases.

        With a `parent`'s weights, these are a mixture of its class scores plus a correction. So
        what it knew is kept, even when every label has moved by a level.
        """
        known = torch.zeros(0, 0) if parent is None else torch.tensor(parent)
        known = functional.pad(known, (0, len(self.spreads) - known.shape[1]))
        training, held_out = (
            self.inputs.index_select(0, torch.tensor(cases))
            for cases in (split.training, split.calibration)
        )
        fits = (self._fit(training, self.labels[split.training], known, each) for each in FREEDOMS)
        labels = self.labels[split.calibration]
        return min(fits, key=lambda fit: calibrated_loss(held_out @ fit[0].T + fit[1], labels))

    def _fit(
        self, inputs: Tensor, labels: Tensor, known: Tensor, freedom: float
    ) -> tuple[Tensor, Tensor]:
        # Each unknown is in units of its prior, so one penalty serves all and L-BFGS is quick.
        used = self.spreads.nonzero()[:, 0]
        correction, mixing, bias = unknowns = [
            torch.zeros(self.classes, size, requires_grad=True)
            for size in (len(used), len(known), 1)
        ]
        optimiser = torch.optim.LBFGS(
            unknowns, max_iter=FIT_STEPS, history_size=10, line_search_fn="strong_wolfe"
        )

        def weight() -> Tensor:
            inherited = (torch.eye(self.classes, len(known)) + mixing) @ known
            return inherited.index_add(1, used, correction * self.spreads[used] * freedom)

        def loss() -> Tensor:
            optimiser.zero_grad()
            prior = correction.square().sum() + mixing.square().sum()
            prior = (prior + BIAS_PENALTY * bias.square().sum()) / (2 * len(labels))
            total = functional.cross_entropy(inputs @ weight().T + bias.T, labels) + prior
            torch.autograd.backward(total)
            return total

        optimiser.step(loss)  # type: ignore[no-untyped-call]
        return weight().detach(), bias.detach()[:, 0]


def calibrated_loss(scores: Tensor, labels: Tensor) -> float:
    """The log loss once calibrated, as overconfidence that calibration removes is no fault."""
    calibration = Calibration.fit(scores.numpy(), labels.numpy())
    return float(log_losses(calibration.apply(scores.numpy()), labels.numpy()).mean())
