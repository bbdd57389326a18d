"""How well probabilities fit labels. A value that is undefined is None."""

from dataclasses import dataclass, replace
from typing import SupportsFloat

import numpy as np
from numpy.typing import ArrayLike, NDArray

from classifier.evaluation.under_triage import levels_under
from schemas import Scale

CALIBRATION_BINS = 10
SMALLEST_PROBABILITY = 1e-15  # keeps the loss finite when a label was given no chance


@dataclass(frozen=True)
class ClassMetrics:
    name: str
    cases: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class Metrics:
    """`f1`, `precision` and `recall` are plain means over the classes where they are defined."""

    cases: int
    accuracy: float | None
    majority_rate: float | None  # the accuracy of always answering the commonest label
    f1: float | None
    precision: float | None
    recall: float | None
    calibration_error: float | None
    log_loss: float | None
    under_triage_rate: float | None  # the label is more urgent than the prediction
    over_triage_rate: float | None
    classes: tuple[ClassMetrics, ...]
    confusion_matrix: tuple[tuple[int, ...], ...]  # a row a label, a column a prediction
    suggested: Metrics | None = None  # the same for an operating point's levels


def measure(
    probabilities: ArrayLike, labels: ArrayLike, scale: Scale, suggested: ArrayLike | None = None
) -> Metrics:
    """Judge rows of probabilities against class indices, leaving out rows of NaN (refusals)."""
    rows = np.asarray(probabilities, dtype=np.float64).reshape(-1, len(scale.classes))
    answered = ~np.isnan(rows).any(axis=1)
    rows, truth = rows[answered], np.asarray(labels, dtype=np.int64)[answered]
    predicted = rows.argmax(axis=1)
    return replace(
        measure_choices(predicted, truth, scale),
        calibration_error=_calibration_error(rows.max(axis=1), predicted == truth),
        log_loss=_ratio(log_losses(rows, truth).sum(), len(rows)),
        suggested=None
        if suggested is None
        else measure_choices(np.asarray(suggested)[answered], truth, scale),
    )


def measure_choices(
    predicted: NDArray[np.int64], truth: NDArray[np.int64], scale: Scale
) -> Metrics:
    """Judge answers that come without probabilities."""
    size, cases = len(scale.classes), len(truth)
    matrix = np.bincount(truth * size + predicted, minlength=size * size).reshape(size, size)
    classes = tuple(
        ClassMetrics(
            name,
            cases=int(labelled),
            precision=_ratio(right, answers),
            recall=_ratio(right, labelled),
            f1=_ratio(2 * right, labelled + answers),
        )
        for name, right, labelled, answers in zip(
            scale.classes, matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0), strict=True
        )
    )
    under = over = None
    if scale.ranks:
        levels = levels_under(scale, predicted, truth)
        under, over = _ratio((levels > 0).sum(), cases), _ratio((levels < 0).sum(), cases)
    return Metrics(
        cases=cases,
        accuracy=_ratio(matrix.trace(), cases),
        majority_rate=_ratio(matrix.sum(axis=1).max(), cases),
        f1=_mean([each.f1 for each in classes]),
        # A class that has cases and is never predicted counts as 0, or ignoring it would pay.
        precision=_mean([each.precision or 0.0 for each in classes if each.f1 is not None]),
        recall=_mean([each.recall for each in classes]),
        calibration_error=None,
        log_loss=None,
        under_triage_rate=under,
        over_triage_rate=over,
        classes=classes,
        confusion_matrix=tuple(map(tuple, matrix.tolist())),
    )


def log_losses(probabilities: NDArray[np.float64], labels: ArrayLike) -> NDArray[np.float64]:
    """Each case's own loss, for comparing two models case by case."""
    chances = probabilities[np.arange(len(probabilities)), np.asarray(labels, dtype=np.int64)]
    return np.asarray(-np.log(chances.clip(min=SMALLEST_PROBABILITY)))


def _calibration_error(confidence: NDArray[np.float64], right: NDArray[np.bool_]) -> float | None:
    """The gap between confidence and accuracy, averaged over equal-width bins by their cases."""
    bins = (confidence * CALIBRATION_BINS).astype(np.int64).clip(max=CALIBRATION_BINS - 1)
    return _ratio(np.abs(np.bincount(bins, weights=confidence - right)).sum(), len(right))


def _ratio(part: SupportsFloat, whole: SupportsFloat) -> float | None:
    return float(part) / float(whole) if whole else None


def _mean(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return _ratio(sum(defined), len(defined))
