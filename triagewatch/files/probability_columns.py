"""What a log says that its model expected: all probabilities, one score, or only a confidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from schemas import InputError
from schemas.limits import MAX_CLASSES, MAX_LABEL_LENGTH
from schemas.scale import fold, tidy
from triagewatch.files.columns import probabilities_in, probability_columns, refuse_rows
from triagewatch.files.tables import Table, header

# The class that a score is plainly the chance of, and its opposite.
_YES_AND_NO = {"1": "0", "true": "false", "t": "f", "yes": "no", "y": "n", "positive": "negative"}
_USUAL_SCORES = ("score", "probability")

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
    threshold: float | None = None


class Forecasts(NamedTuple):
    classes: list[str]
    probabilities: NDArray[np.float64]  # a row of NaN where the model gave no answer
    labels: pl.Series
    remark: str | None = None
    confidence_only: bool = False  # then the classes are stand-ins, and the first is "right"
    positive: str | None = None  # of two classes, the one that the score is the chance of


def forecasts_in(
    table: Table, label_column: str, wanted: ForecastColumns, urgency: Sequence[str] = ()
) -> Forecasts:
    """`urgency` can name the class that a two-class log has no label of yet."""
    labels, named = table.cells(label_column), probability_columns(table)
    if len(named) > 1 and not (wanted.score or wanted.confidence):
        classes, probabilities = probabilities_in(table)
        classes = _spelt_as_labels(classes, labels)
        positive = _positive_among(classes, wanted.positive, urgency)
        return Forecasts(classes, probabilities, labels, positive=positive)
    too_long = (labels.str.len_chars() > MAX_LABEL_LENGTH).fill_null(False).to_numpy()
    refuse_rows(table, label_column, too_long, "the label is too long; is this the right column?")
    if wanted.score and wanted.confidence:
        raise InputError("give --score or --confidence, not both")

    confidence = table.optional(wanted.confidence, "confidence")
    predicted = table.optional(wanted.predicted, "predicted")
    score = None if wanted.confidence else _score_column(table, wanted.score, labels)
    if score and (wanted.score or wanted.positive or not (confidence and predicted)):
        forecasts = _from_score(
            table, labels, score, wanted.positive, urgency, bool(urgency or wanted.threshold)
        )
        if predicted and not wanted.score:
            _check_is_a_score(table, predicted, score, forecasts)
        return forecasts
    if confidence:
        forecasts = _from_confidence(table, labels, predicted or "predicted", confidence)
        if predicted and not wanted.confidence:
            _check_is_a_confidence(table, predicted, confidence, forecasts)
        return forecasts
    near = next(filter(None, map(table.header.nearest, ("confidence", *_USUAL_SCORES))), None)
    raise InputError(
        "the file needs a probability column for each class, named p_<class>; or for two classes, "
        "one --score; or else the predicted class and its --confidence"
        + (f'; did you mean "{near}"?' if near else "")
    )


def _positive_among(classes: list[str], given: str | None, urgency: Sequence[str]) -> str | None:
    by_fold = {fold(name): name for name in classes}
    names = (
        [given] if given else [*urgency[:1], *(y for y, n in _YES_AND_NO.items() if n in by_fold)]
    )
    found = (by_fold[fold(name)] for name in names if fold(name) in by_fold)
    return next(found, None) if len(classes) == 2 else None


def urgency_at_a_threshold(forecasts: Forecasts, stated: Sequence[str]) -> Sequence[str]:
    """A site acts on a high score, so unless it says otherwise that class is the more urgent."""
    if forecasts.positive is None:
        raise InputError(
            "--threshold is for the score of one of two classes; name that class with --positive, "
            'or give the level that was shown in a column "suggested"'
        )
    return stated or sorted(forecasts.classes, key=lambda name: name != forecasts.positive)


def _spelt_as_labels(classes: list[str], labels: pl.Series) -> list[str]:
    """A column cannot always hold a space, so p_very_urgent is the chance of "very urgent"."""
    found, taken = _spellings(labels), set(map(fold, classes))
    spare = {header.fold_name(name): name for folded, name in found.items() if folded not in taken}
    return [
        name if fold(name) in found else spare.pop(header.fold_name(name), name) for name in classes
    ]


def _score_column(table: Table, given: str | None, labels: pl.Series) -> str | None:
    if given:
        return table.column(given)
    usual = next(filter(None, map(table.find, _USUAL_SCORES)), None)
    for name, column in probability_columns(table):
        if not usual or fold(name) in _spellings(labels):  # p_value is no class's chance
            return column
    return usual


def _from_score(
    table: Table,
    labels: pl.Series,
    column: str,
    positive: str | None,
    urgency: Sequence[str],
    is_ordered: bool,
) -> Forecasts:
    labelled = found = _spellings(labels)
    if len(found) > 2:
        raise InputError(
            f"a score suits two classes, and the labels have {len(found)}; if it is the model's "
            "confidence in its prediction, name it with --confidence"
        )
    if len(urgency) == 2 and found.keys() < set(map(fold, urgency)):
        found = {fold(name): tidy(name) for name in urgency} | found
    if positive is None and (named := header.PROBABILITY_COLUMN.fullmatch(column)):
        positive = named[1]
    if positive is None:
        pairs = (yes for yes, no in _YES_AND_NO.items() if found.keys() <= {yes, no})
        positive = next(pairs, None)
    others = [name for folded, name in found.items() if folded != fold(positive or "")]
    if positive is None or len(others) > 1:
        raise InputError(f'say with --positive which label "{column}" is the chance of')
    positive = found.get(fold(positive), positive)
    negative = others[0] if others else _YES_AND_NO.get(fold(positive), f"not {positive}")
    chances = _chances(table, column)
    remark = f'Read "{column}" as the chance of {positive}'
    remark += (
        ", which no row has as its label." if labelled and fold(positive) not in labelled else "."
    )
    remark += " Every check is possible" + (
        "." if is_ordered else "; under-triage needs --urgency."
    )
    return Forecasts(
        [negative, positive],
        np.column_stack([1 - chances, chances]),
        labels,
        remark,
        positive=positive,
    )


def _check_is_a_score(table: Table, predicted: str, column: str, forecasts: Forecasts) -> None:
    """Many libraries say "score" for a confidence. A true score has a cut between the classes."""
    by_class = _chances_by_class(table, predicted, forecasts.probabilities[:, 1])
    negative, positive = (by_class.get(fold(name)) for name in forecasts.classes)
    if negative is not None and positive is not None and negative.max() > positive.min():
        raise InputError(
            f'"{predicted}" does not follow "{column}" as the chance of {forecasts.classes[1]}; '
            f'give --confidence "{column}" if it is the chance of the predicted class, or else '
            f'--score "{column}"'
        )


def _check_is_a_confidence(table: Table, predicted: str, column: str, forecasts: Forecasts) -> None:
    """And the other way about: of two classes, the likelier is not always under a half."""
    by_class = _chances_by_class(table, predicted, forecasts.probabilities[:, 0])
    if len(by_class) == 2:
        low, high = sorted(by_class.values(), key=np.max)
        if low.max() < 0.5 <= high.min():
            raise InputError(
                f'"{column}" is under a half for one of two predicted classes and never for the '
                f'other; give --score "{column}" if it is the chance of one class, or else '
                f'--confidence "{column}"'
            )


def _chances_by_class(
    table: Table, predicted: str, chances: NDArray[np.float64]
) -> dict[str, NDArray[np.float64]]:
    rows = pl.DataFrame({"class": _folded(table.cells(predicted)), "chance": chances})
    groups = rows.fill_nan(None).drop_nulls().group_by("class")
    return {str(name): own["chance"].to_numpy() for (name,), own in groups}


def _from_confidence(table: Table, labels: pl.Series, predicted: str, column: str) -> Forecasts:
    """The doubt is spread evenly over stand-in classes, and the errors dealt out among them."""
    choices, chances = table.cells(predicted), _chances(table, column)
    refuse_rows(table, predicted, choices.is_null().to_numpy() & ~np.isnan(chances), "it is empty")
    fault = "it is too low to be the chance of the likeliest class"
    refuse_rows(table, column, chances < 1 / MAX_CLASSES, fault)
    given, chosen = _spellings(labels), _spellings(choices)
    if given and chosen and given.keys().isdisjoint(chosen):
        raise InputError(f'no label is among the classes in column "{predicted}"')

    others = max(1, math.ceil(1 / np.nanmin(chances, initial=1)) - 1)
    doubts = np.minimum((1 - chances) / others, chances)
    rows = np.column_stack([chances, *[doubts] * others])
    wrong = _folded(labels) != _folded(choices)
    dealt = (1 + wrong.cum_sum() % others) * wrong
    classes = list(map(str, range(others + 1)))
    remark = CONFIDENCE_ONLY
    # With no list of classes, "pending" cannot be told from a class that the model never picks.
    strays = (wrong & ~_folded(labels).is_in(list(chosen))).fill_null(False)
    if strays.any():
        remark += (
            f" {strays.sum():,} label(s) name a class that is never predicted, and count as errors;"
            f" the first is on row {table.row_numbers[strays.arg_true()[0]]}."
        )
    return Forecasts(classes, rows, dealt.cast(pl.String), remark, confidence_only=True)


def _chances(table: Table, column: str) -> NDArray[np.float64]:
    chances = table.numbers(column)
    # Percentages without their sign. One stray 75 among fractions must not shrink all the rest.
    if 50 < np.nanmax(chances, initial=0) <= 100 and np.nanmedian(chances) > 1:
        chances = chances / 100
    fault = "it is not between 0 and 1; if the column holds percentages, write them with %"
    refuse_rows(table, column, (chances < 0) | (chances > 1), fault)
    return chances


def _spellings(cells: pl.Series) -> dict[str, str]:
    return {fold(cell): tidy(cell) for cell in cells.drop_nulls().unique(maintain_order=True)}


def _folded(cells: pl.Series) -> pl.Series:
    folded = {cell: fold(cell) for cell in cells.drop_nulls().unique()}
    return cells.replace_strict(folded, default=None, return_dtype=pl.String)
