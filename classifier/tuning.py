"""Fine-tunes the top layers and the head on the trunk's cached output."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from classifier.calibration import Calibration
from classifier.cases import Progress
from classifier.encoder import Weights
from classifier.head import Head, fit_heads
from classifier.metrics import log_losses
from classifier.network import Top
from classifier.splitting import Split
from classifier.trunk import TrunkCache

TUNED_LAYERS = 1
BATCH_CASES = 32
EPOCHS = 6
PATIENCE = 3
LEARNING_RATE = 3e-4
HEAD_LEARNING_RATE = 3e-4
DROPOUT = 0.15
WARM_UP_SHARE = 0.1
MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Examples:
    """The cases as the top layers see them."""

    cache: TrunkCache
    features: Tensor
    labels: Tensor
    classes: int

    def head_inputs(self, top: Top, cases: Sequence[int]) -> Tensor:
        summaries = [
            top.summarise(self.cache.states(cases[start : start + BATCH_CASES]))
            for start in range(0, len(cases), BATCH_CASES)
        ]
        return torch.cat([torch.cat(summaries), self.features[list(cases)]], dim=1)


@dataclass(frozen=True)
class Checkpoint:
    epoch: int
    loss: float
    weights: Weights


def fine_tune(
    top: Top, start: Weights, examples: Examples, split: Split, progress: Progress
) -> Checkpoint:
    """The weights of the epoch that does best on the calibration cases."""
    held_out_labels = examples.labels[split.calibration]

    def checkpoint(epoch: int) -> Checkpoint:
        with torch.no_grad():
            scores = head.scores(examples.head_inputs(top, split.calibration))
        layers = {name: value.detach().numpy().copy() for name, value in top.parameters.items()}
        return Checkpoint(epoch, _loss(scores, held_out_labels), {**layers, **head.folded()})

    steps = EPOCHS * math.ceil(len(split.training) / BATCH_CASES)
    progress("Fine-tuning", 0, steps)
    head = _first_head(top, start, examples, split)
    best = checkpoint(0)

    layers = list(top.parameters.values())
    linear = [head.weight.requires_grad_(), head.bias.requires_grad_()]
    optimiser = torch.optim.AdamW(
        [{"params": layers}, {"params": linear, "lr": HEAD_LEARNING_RATE}],
        LEARNING_RATE,
        fused=True,
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (WARM_UP_SHARE * steps), 1 - step / steps)
    )
    done = itertools.count(1)
    training = torch.tensor(split.training)
    for epoch in range(1, EPOCHS + 1):
        for batch in training[torch.randperm(len(training))].tensor_split(steps // EPOCHS):
            scores = head.scores(examples.head_inputs(top, batch.tolist()), DROPOUT)
            optimiser.zero_grad()
            torch.autograd.backward(functional.cross_entropy(scores, examples.labels[batch]))
            torch.nn.utils.clip_grad_norm_(layers + linear, MAX_GRADIENT_NORM)
            optimiser.step()
            schedule.step()
            progress("Fine-tuning", next(done), steps)
        best = min(best, checkpoint(epoch), key=lambda each: each.loss)
        if epoch - best.epoch >= PATIENCE:
            progress("Fine-tuning", steps, steps)
            break
    return best


def _first_head(top: Top, start: Weights, examples: Examples, split: Split) -> Head:
    with torch.no_grad():
        inputs = examples.head_inputs(top, split.training)
        held_out = examples.head_inputs(top, split.calibration)
    text_width = inputs.shape[1] - examples.features.shape[1]
    heads = fit_heads(inputs, examples.labels[split.training], examples.classes, text_width, start)
    labels = examples.labels[split.calibration]
    return min(heads, key=lambda head: _loss(head.scores(held_out), labels))


def _loss(scores: Tensor, labels: Tensor) -> float:
    """The log loss once calibrated, as overconfidence that calibration removes is no fault."""
    calibration = Calibration.fit(scores.numpy(), labels.numpy())
    return float(log_losses(calibration.apply(scores.numpy()), labels.numpy()).mean())
