"""Fine-tunes the top layers and the head on the trunk's cached output."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from classifier.cases import Progress
from classifier.encoder import Weights
from classifier.examples import Examples
from classifier.head import Head
from classifier.network import Top
from classifier.regression import calibrated_loss
from classifier.trunk import TrunkCache

# The paper's NN2, which it found as accurate as NN3. NN3's epochs take ten times as long.
TUNED_LAYERS = 1
DROPOUT = 0.15  # the lowest of the paper's three, which all did as well
# These four were chosen on emergency-department notes and on synthetic referrals.
LEARNING_RATE = 5e-4
HEAD_LEARNING_RATE = 5e-3  # its weights are in units of their priors
EPOCHS = 6
PATIENCE = 3
# BERT's usual fine-tuning.
BATCH_CASES = 32
WARM_UP_SHARE = 0.1
MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Checkpoint:
    epoch: int
    weights: Weights
    scores: Tensor  # on the calibration cases, as is the loss
    loss: float


def fine_tune(
    top: Top, start: Weights, cache: TrunkCache, examples: Examples, progress: Progress
) -> Checkpoint:
    """The epoch that does best on the calibration cases. Epoch 0 has only its head fitted."""
    split = examples.split

    def head_inputs(cases: Sequence[int]) -> Tensor:
        summaries = [
            top.summarise(cache.states(cases[first : first + BATCH_CASES]))
            for first in range(0, len(cases), BATCH_CASES)
        ]
        return torch.cat([torch.cat(summaries), examples.features[list(cases)]], dim=1)

    def checkpoint(epoch: int) -> Checkpoint:
        with torch.no_grad():
            scores = head.scores(head_inputs(split.calibration))
        layers = {name: value.detach().numpy().copy() for name, value in top.parameters.items()}
        loss = calibrated_loss(scores, examples.labels[split.calibration])
        return Checkpoint(epoch, {**layers, **head.folded()}, scores, loss)

    steps = EPOCHS * math.ceil(len(split.training) / BATCH_CASES)
    progress("Fine-tuning", 0, steps)
    with torch.no_grad():
        inputs = head_inputs(range(len(examples.labels)))
    head = Head.fit(inputs, examples, start)
    best = checkpoint(0)

    layers = list(top.parameters.values())
    linear = [head.weight.requires_grad_(), head.bias.requires_grad_()]
    optimiser = torch.optim.AdamW(layers, LEARNING_RATE, fused=True)
    optimiser.add_param_group({"params": linear, "lr": HEAD_LEARNING_RATE})
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (WARM_UP_SHARE * steps), 1 - step / steps)
    )
    done = itertools.count(1)
    training = torch.tensor(split.training)
    for epoch in range(1, EPOCHS + 1):
        for batch in training[torch.randperm(len(training))].tensor_split(steps // EPOCHS):
            scores = head.scores(head_inputs(batch.tolist()), DROPOUT)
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
