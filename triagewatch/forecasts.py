"""What a log says that its model expected: all probabilities, one score, or only a confidence."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from schemas import InputError
from schemas.limits import MAX_CLASSES, MAX_LABEL_LENGTH
from schemas.scale import fold, tidy
from triagewatch.columns import probabilities_in, probability_columns, refuse_rows
from triagewatch.tables import Table

# The class that a score is plainly the chance of, and its opposite.
_YES_AND_NO = {"1": "0", "true": "false", "yes": "no", "y": "n", "positive": "negative"}
_USUAL_SCORES = ("score", "probability")

TWO_CLASSES = "Read {} as the chance of {}. Every check is possible; under-triage needs --urgency."
CONFIDENCE_ONLY = (
    "The log has only the predicted class and its confidence. That allows every detector to check "
    "accuracy against confidence, by group too. It does not allow checks on under-triage, on "
    "single classes or on the mix of classes, which need a p_<class> column for each class."
)


@dataclass(frozen=True)
class ForecastColumns:
    score: str | None = None
    positive: str | None = None
    predicted: str | None = None
    confidence: str | None = None


class Forecasts(NamedTuple):
    classes: list[str]
    probabilities: NDArray[np.float64]  # a row of NaN where the model gave no answer
    labels: pl.Series
    remark: str | None = None
    confidence_only: bool = False  # then the classes are stand-ins, and the first is "right"


def forecasts_in(table: Table, label_column: str, wanted: ForecastColumns) -> Forecasts:
    labels, named = table.cells(label_column), probability_columns(table)
    if wanted == ForecastColumns() and len(named) > 1:
        return Forecasts(*probabilities_in(table), labels)
    too_long = (labels.str.len_chars() > MAX_LABEL_LENGTH).fill_null(False).to_numpy()
    refuse_rows(table, label_column, too_long, "the label is too long; is this the right column?")
    confidence = table.optional(wanted.confidence, "confidence")
    if confidence and not wanted.score:
        return _from_confidence(table, labels, wanted.predicted or "predicted", confidence)
    if len(named) == 1 and not wanted.score:
        ((positive, column),) = named
        return _from_score(table, labels, column, positive)
    if score := wanted.score or next(filter(None, map(table.find, _USUAL_SCORES)), None):
        return _from_score(table, labels, table.column(score), wanted.positive)
    raise InputError(
        "the file needs a probability column for each class, named p_<class>; or for two classes, "
        "one --score; or else the predicted class and its --confidence"
    )


def _from_score(table: Table, labels: pl.Series, column: str, positive: str | None) -> Forecasts:
    found = _spellings(labels)
    if positive is None:
        pairs = (yes for yes, no in _YES_AND_NO.items() if found.keys() <= {yes, no})
        positive = next(pairs, None)
    others = [name for folded, name in found.items() if folded != fold(positive or "")]
    if len(found) > 2:
        raise InputError(
            f"a score suits two classes, and the labels have {len(found)}; if it is the model's "
            "confidence in its prediction, name it with --confidence"
        )
    if positive is None or len(others) > 1:
        raise InputError(f'say with --positive which label "{column}" is the chance of')
    positive = found.get(fold(positive), positive)
    chances = _chances(table, column)
    classes = [others[0] if others else f"not {positive}", positive]
    remark = TWO_CLASSES.format(f'"{column}"', positive)
    return Forecasts(classes, np.column_stack([1 - chances, chances]), labels, remark)


def _from_confidence(table: Table, labels: pl.Series, predicted: str, column: str) -> Forecasts:
    """The doubt is spread evenly over stand-in classes, and the errors dealt out among them."""
    choices, chances = table.cells(predicted), _chances(table, column)
    refuse_rows(table, predicted, choices.is_null().to_numpy() & ~np.isnan(chances), "it is empty")
    fault = "it is too low to be the chance of the likeliest class"
    refuse_rows(table, column, chances < 1 / MAX_CLASSES, fault)
    if (given := _spellings(labels)) and given.keys().isdisjoint(_spellings(choices)):
        raise InputError(f'no label is among the classes in column "{predicted}"')

    others = max(1, math.ceil(1 / np.nanmin(chances, initial=1)) - 1)
    doubts = np.minimum((1 - chances) / others, chances)
    rows = np.column_stack([chances, *[doubts] * others])
    wrong = _folded(labels) != _folded(choices)
    dealt = (1 + wrong.cum_sum() % others) * wrong
    classes = list(map(str, range(others + 1)))
    return Forecasts(classes, rows, dealt.cast(pl.String), CONFIDENCE_ONLY, confidence_only=True)


def _chances(table: Table, column: str) -> NDArray[np.float64]:
    chances = table.numbers(column)
    if 50 < np.nanmax(chances, initial=0) <= 100:  # percentages without their sign
        chances = chances / 100
    refuse_rows(table, column, (chances < 0) | (chances > 1), "it is not between 0 and 1")
    return chances


def _spellings(cells: pl.Series) -> dict[str, str]:
    return {fold(cell): tidy(cell) for cell in cells.drop_nulls().unique(maintain_order=True)}


def _folded(cells: pl.Series) -> pl.Series:
    folded = {cell: fold(cell) for cell in cells.drop_nulls().unique()}
    return cells.replace_strict(folded, default=None, return_dtype=pl.String)
