"""Finds how few of an encoder's layers serve a site's own notes as well as all of them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from classifier.cases import Progress
from classifier.network.encoder import Encoder
from classifier.serving.onnx_graph import probe_graph
from classifier.serving.onnx_runtime import Engine, thread_count
from classifier.tokens import Reading

# A probe cannot see what fine-tuning will gain from depth, and below this we have not measured it.
MIN_DEPTH = 4
# Enough to tell two layers apart by a point or two of accuracy, in a few seconds of one core.
PROBE_CASES = 1000
PENALTIES = np.geomspace(100, 30_000, 6)
# A layer is "no worse" if, with 95% confidence, its Brier score is within this of the last
# layer's: under a point of accuracy. Few cases give no such confidence, so more layers stay.
MARGIN = 0.01
SHARE_OF_GAIN = 0.05  # nor may it lose more of what the last layer gains over guessing
CONFIDENCE = 0.95


def choose_depth(
    encoder: Encoder,
    readings: Sequence[Reading],
    labels: NDArray[np.int64],
    threads: int | None,
    progress: Progress,
) -> int:
    """`readings` are distinct, and in random order."""
    full = encoder.architecture.depth
    if full <= MIN_DEPTH:
        return full
    # One window from the middle of a long note is a fair sample of its language.
    sample = [Reading((r.windows[len(r.windows) // 2],)) for r in readings[:PROBE_CASES]]
    engine = Engine(probe_graph(encoder.weights, encoder.architecture), threads)
    means = []
    for done, rows in engine.run_in_batches(sample):
        means.append(rows)
        progress("Choosing the depth", done, len(sample))
    outputs = np.split(np.concatenate(means), full, axis=1)
    with threadpool_limits(thread_count(threads)):
        return fewest_layers(outputs, labels[: len(sample)])


def fewest_layers(outputs: Sequence[NDArray[np.float32]], labels: NDArray[np.int64]) -> int:
    """`outputs` has each layer's mean token for each case."""
    of_last_layer = _probe(outputs[-1], labels)
    guessing = 1 - ((np.bincount(labels) / len(labels)) ** 2).sum()
    if _upper_bound(of_last_layer) >= guessing:
        return len(outputs)  # the probes have learned nothing, so they cannot tell
    margin = min(MARGIN, SHARE_OF_GAIN * (guessing - of_last_layer.mean()))
    for depth in range(MIN_DEPTH, len(outputs)):
        # The head reads the mean token from before the last layer that is kept.
        if _upper_bound(_probe(outputs[depth - 2], labels) - of_last_layer) <= margin:
            return depth
    return len(outputs)


def _upper_bound(scores: NDArray[np.float64]) -> float:
    from scipy.stats import norm, sem  # slow to import, and `--from` never probes

    return float(scores.mean() + norm.ppf(CONFIDENCE) * sem(scores, ddof=0))


def _probe(outputs: NDArray[np.float32], labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each case's Brier score under a ridge regression that was fitted to all the others."""
    from sklearn.linear_model import RidgeCV  # slow to import, and `--from` never probes

    inputs = (outputs - outputs.mean(axis=0)) / outputs.std(axis=0).clip(min=1e-6)
    targets = np.eye(max(2, int(labels.max()) + 1))[labels]
    ridge = RidgeCV(PENALTIES, store_cv_results=True).fit(inputs.astype(np.float64), targets)
    scores: NDArray[np.float64] = ridge.cv_results_.sum(axis=1)
    return scores[:, scores.mean(axis=0).argmin()]
