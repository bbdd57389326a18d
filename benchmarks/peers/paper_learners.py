"""The learners whose outcomes the detectors watch, and Tornado's evaluation loop."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.random import Generator

from benchmarks.inputs.paper_streams import BERNOULLI_NOISE, Stream
from detectors.compiled import compiled
from detectors.detector import Detector
from detectors.status import Status

FIRST_WEIGHTS = 0.1  # Tornado's bound; its learning rate is 1
BATCH = 500  # affects only the speed: what follows an alarm is thrown away


class Learner(Protocol):
    def forecast(self, start: int, stop: int) -> np.ndarray:
        """Each record's probabilities, as they were before the record was learnt."""


class Perceptron:
    """Tornado's: one logistic unit a class, trained on squared error."""

    def __init__(self, stream: Stream, chance: Generator) -> None:
        self._stream = stream
        shape = stream.classes, stream.features.shape[1] + 1
        self._weights = chance.uniform(-FIRST_WEIGHTS, FIRST_WEIGHTS, shape)

    def forecast(self, start: int, stop: int) -> np.ndarray:
        features, labels = self._stream.features, self._stream.labels[start:stop]
        bounds = features.indptr[start : stop + 1]
        return _test_then_train(self._weights, bounds, features.indices, features.data, labels)


class ExactForecast:
    """The true probabilities of the Bernoulli stream's first concept. It never learns."""

    def __init__(self, stream: Stream, _: Generator) -> None:
        positive = stream.features.toarray() * (1 - BERNOULLI_NOISE)
        self._probabilities = np.hstack([1 - positive, positive])

    def forecast(self, start: int, stop: int) -> np.ndarray:
        return self._probabilities[start:stop]


NewLearner = Callable[[Stream, Generator], Learner]


def alarms(
    stream: Stream, new_learner: NewLearner, new_detector: Callable[[], Detector], chance: Generator
) -> np.ndarray:
    """The positions of the drift signals. Each one replaces the learner and the detector."""
    found, start = [], 0
    while start < len(stream.labels):
        learner, detector = new_learner(stream, chance), new_detector()
        learner.forecast(start, start + 1)  # Tornado only trains on a learner's first record.
        start += 1
        while start < len(stream.labels):
            stop = start + BATCH
            statuses = detector.update_many(
                learner.forecast(start, stop), stream.labels[start:stop]
            )
            if (drifts := np.flatnonzero(statuses == Status.DRIFT)).size:
                found.append(start + int(drifts[0]))
                start = found[-1] + 1
                break
            start = stop
    return np.array(found, int)


@compiled
def _test_then_train(
    weights: np.ndarray,
    bounds: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
) -> np.ndarray:
    rows = np.empty((len(labels), len(weights)))
    for i, label in enumerate(labels):
        for c, unit in enumerate(weights):
            activation = unit[-1]
            for k in range(bounds[i], bounds[i + 1]):
                activation += unit[columns[k]] * values[k]
            score = rows[i, c] = 1 / (1 + np.exp(min(-activation, 700.0)))  # or exp overflows
            step = ((c == label) - score) * score * (1 - score)
            unit[-1] += step
            for k in range(bounds[i], bounds[i + 1]):
                unit[columns[k]] += step * values[k]
        rows[i] /= rows[i].sum()
    return rows
