"""A second opinion from which word pieces a note has, blended into the network's scores.

On a few thousand terse notes this linear model is as accurate as a fine-tuned BERT. The two err
on different notes, so together they beat either, and it costs nothing to serve.
"""

import numpy as np
import torch
from torch import Tensor

from classifier.calibration.calibration import Calibration
from classifier.network.encoder import Weights
from classifier.network.regression import FEATURE_SPREAD, Regression, calibrated_loss
from classifier.training.examples import Examples

# A rarer piece gets no weight, since it could be part of a patient's name.
MIN_WORD_CASES = 5
WORD_SPREAD = 0.5  # the prior on a weight, for each unit of inverse document frequency
NETWORK_SHARES = (0.3, 0.5, 0.7, 0.9)  # few, because the calibration cases choose


def fit_words(examples: Examples, network_scores: Tensor, start: Weights) -> Weights:
    """The word weights and the blend, given the network's scores on the calibration cases."""
    split, vocabulary = examples.split, len(start["embeddings.word_embeddings.weight"])
    words = [reading.words for reading in examples.readings]
    counts = torch.tensor(list(map(len, words)))
    rows = torch.arange(len(words)).repeat_interleave(counts)
    bags = torch.sparse_coo_tensor(
        torch.stack([rows, torch.tensor(np.concatenate(words), dtype=torch.int64)]),
        counts[rows] ** -0.5,
        (len(words), vocabulary),
        check_invariants=True,
    )
    inputs = torch.cat([bags, examples.features.to_sparse()], dim=1).coalesce()

    # Copies of one note count once.
    distinct = {words[case].tobytes(): words[case] for case in split.training}
    uses = torch.tensor(np.bincount(np.concatenate([*distinct.values()]), minlength=vocabulary))
    spreads = WORD_SPREAD * (1 + torch.log(len(distinct) / uses))
    spreads[uses < MIN_WORD_CASES] = 0
    spreads = torch.cat([spreads, torch.full(examples.features.shape[1:], FEATURE_SPREAD)])

    regression = Regression(inputs, spreads, examples.labels, examples.classes)
    weight, bias = regression.fit(split, start.get("words.weight"))
    word_scores = (inputs @ weight.T + bias)[split.calibration]
    blend = _blend(network_scores, word_scores, examples.labels[split.calibration])
    return {"words.weight": weight.numpy(), "words.bias": bias.numpy(), "blend": blend.numpy()}


def _blend(network_scores: Tensor, word_scores: Tensor, labels: Tensor) -> Tensor:
    """What to multiply each one's scores by before adding them."""
    both = torch.stack([network_scores, word_scores], dim=2)
    temperatures = torch.tensor(
        [Calibration.fit(each.numpy(), labels.numpy()).temperature for each in both.unbind(2)]
    )
    blends = [torch.tensor([share, 1 - share]) / temperatures for share in NETWORK_SHARES]
    return min(blends, key=lambda blend: calibrated_loss(both @ blend, labels))
