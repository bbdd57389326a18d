"""How sure a measurement is, and how a model compares with other people's labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from classifier.evaluation.metrics import Metrics, measure, measure_choices
from schemas import Scale

Interval = tuple[float, float]


@dataclass(frozen=True)
class Comparison:
    """The model and another column, on the cases where both gave an answer."""

    model: Metrics
    other: Metrics
    only_model_right: int
    only_other_right: int
    p_value: float | None  # McNemar's exact test that the two are equally accurate


def interval(share: float | None, cases: int) -> Interval | None:
    """Wilson's 95% interval."""
    if share is None:
        return None
    low, high = binomtest(round(share * cases), cases).proportion_ci(method="wilson")
    return float(low), float(high)


def intervals_of(metrics: Metrics) -> dict[str, Interval | None]:
    shares = {
        "accuracy": (metrics.accuracy, metrics.cases),
        "under_triage_rate": (metrics.under_triage_rate, metrics.cases),
        "over_triage_rate": (metrics.over_triage_rate, metrics.cases),
    }
    for index, each in enumerate(metrics.classes):
        answers = sum(row[index] for row in metrics.confusion_matrix)
        shares[f"precision_{each.name}"] = (each.precision, answers)
        shares[f"recall_{each.name}"] = (each.recall, each.cases)
    return {name: interval(*share) for name, share in shares.items()}


def compare(
    rows: NDArray[np.float64], other: NDArray[np.int64], labels: NDArray[np.int64], scale: Scale
) -> Comparison:
    """`other` has a class's index for each case, or -1 where it gave none."""
    both = (other >= 0) & ~np.isnan(rows[:, 0])
    rows, other, labels = rows[both], other[both], labels[both]
    ours, theirs = rows.argmax(axis=1) == labels, other == labels
    wins, losses = int((ours & ~theirs).sum()), int((theirs & ~ours).sum())
    return Comparison(
        measure(rows, labels, scale),
        measure_choices(other, labels, scale),
        wins,
        losses,
        float(binomtest(wins, wins + losses).pvalue) if wins + losses else None,
    )
