"""Fine-tunes the top layers and the head on the trunk's cached output."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from classifier.cases import Progress
from classifier.network.encoder import Encoder, Weights
from classifier.network.head import Head, PaperHead
from classifier.network.regression import calibrated_loss
from classifier.network.top_layers import Top
from classifier.training.activation_cache import ActivationCache
from classifier.training.config import Method
from classifier.training.examples import Examples

HEAD_RATE_FACTOR = 10  # our head's weights are in units of their priors
# BERT's usual fine-tuning, which the paper does without.
WARM_UP_SHARE = 0.1
MAX_GRADIENT_NORM = 1.0
CASES_AT_ONCE = 64

_OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, fused=True),
    "sgd": torch.optim.SGD,
}


@dataclass(frozen=True)
class Checkpoint:
    epoch: int
    weights: Weights
    loss: float  # on the calibration cases
    calibration_scores: Tensor
    test_scores: Tensor


def frozen_layers(encoder: Encoder, method: Method) -> int:
    """The layers to cache. NN1 tunes none, but its last layer is cheap and runs only once."""
    return max(0, encoder.architecture.depth - max(1, method.tuned_layers))


class Tuner:
    def __init__(
        self, encoder: Encoder, cache: ActivationCache, examples: Examples, method: Method
    ):
        self._cache, self._examples, self._method = cache, examples, method
        layers = encoder.architecture.depth - frozen_layers(encoder, method)
        self._top = Top(encoder.weights, encoder.architecture, layers)
        self._tuned = self._top.parameters if method.tuned_layers else {}
        self._fixed_inputs: Tensor | None = None
        if not method.tuned_layers:
            self._fixed_inputs = self._inputs_at_rest(range(len(examples.labels)))
        self._head: Head | PaperHead
        if method.network:
            self._head = PaperHead.start(examples, encoder.weights)
        else:
            inputs = self._inputs_at_rest(range(len(examples.labels)))
            self._head = Head.fit(inputs, examples, encoder.weights)

    def fine_tune(self, progress: Progress) -> Checkpoint:
        """The epoch that does best on the calibration cases. Epoch 0 is the starting point."""
        method, training = self._method, torch.tensor(self._examples.split.training)
        steps_an_epoch = math.ceil(len(training) / method.batch_cases)
        steps = method.epochs * steps_an_epoch
        layers = list(self._tuned.values())
        linear = [self._head.weight.requires_grad_(), self._head.bias.requires_grad_()]
        head_rate = method.learning_rate * (1 if method.network else HEAD_RATE_FACTOR)
        optimiser = _OPTIMISERS[method.optimiser](linear, head_rate)
        if layers:
            optimiser.add_param_group({"params": layers, "lr": method.learning_rate})

        def pace(step: int) -> float:
            return min((step + 1) / (WARM_UP_SHARE * steps), 1 - step / steps)

        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, (lambda _: 1.0) if method.network else pace
        )
        best = self._checkpoint(0, None)
        for epoch in range(1, method.epochs + 1):
            for batch in training[torch.randperm(len(training))].tensor_split(steps_an_epoch):
                optimiser.zero_grad()
                torch.autograd.backward(self._loss(batch))
                if not method.network:
                    torch.nn.utils.clip_grad_norm_(layers + linear, MAX_GRADIENT_NORM)
                optimiser.step()
                schedule.step()
                progress("Fine-tuning", schedule.last_epoch, steps)
            best = self._checkpoint(epoch, best)
            if epoch - best.epoch >= method.patience:
                break
        progress("Fine-tuning", steps, steps)
        return best

    def _loss(self, batch: Tensor) -> Tensor:
        method = self._method
        inputs = self._inputs(batch.tolist(), method.dropout if method.network else 0.0)
        scores = self._head.scores(inputs, method.dropout)
        return functional.cross_entropy(scores, self._examples.labels[batch])

    @torch.no_grad()
    def _checkpoint(self, epoch: int, best: Checkpoint | None) -> Checkpoint:
        """The present weights if they beat `best`."""
        split = self._examples.split
        scores = self._head.scores(self._inputs_at_rest(split.calibration))
        labels = self._examples.labels[split.calibration]
        if not scores.isfinite().all():  # too high a learning rate
            loss = math.inf
        elif self._method.network:
            loss = float(functional.cross_entropy(scores, labels))
        else:
            loss = calibrated_loss(scores, labels)
        if best and best.loss <= loss:
            return best
        layers = {name: value.detach().cpu().numpy().copy() for name, value in self._tuned.items()}
        tested = self._head.scores(self._inputs_at_rest(split.test)) if split.test else scores[:0]
        return Checkpoint(epoch, {**layers, **self._head.folded()}, loss, scores, tested)

    @torch.no_grad()
    def _inputs_at_rest(self, cases: Sequence[int]) -> Tensor:
        starts = range(0, len(cases), CASES_AT_ONCE)
        return torch.cat([self._inputs(list(cases[at : at + CASES_AT_ONCE])) for at in starts])

    def _inputs(self, cases: list[int], dropout: float = 0.0) -> Tensor:
        if self._fixed_inputs is not None:
            return self._fixed_inputs[cases]
        summaries = self._top.summarise(self._cache.states(cases), dropout)
        return torch.cat([summaries, self._examples.features[cases]], dim=1)
