"""Turns a note's structured fields into the numbers that the head reads beside the text."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from classifier.cases import Note, Value
from schemas import InputError

# Close together in the tails, because a vital sign is alarming at both ends.
KNOT_QUANTILES = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)
KNOT_DIGITS = 4  # enough for any measurement, too few for a record number
MIN_CATEGORY_CASES = 5  # a rarer value teaches nothing and could point to a patient
_THOUSANDS_OR_FRACTION = re.compile(r"-?[1-9]\d{0,2},\d{3}")
MAX_CATEGORIES = 64  # the sites of a large region


@dataclass(frozen=True)
class Feature:
    """One field: a curve through `knots` if it holds numbers, otherwise its common values.

    Those are kept as short digests, because a field can hold free text.
    """

    name: str
    knots: tuple[float, ...] = ()
    categories: tuple[int, ...] = ()

    @classmethod
    def fit(cls, name: str, notes: Sequence[Note]) -> Self:
        values = [value for value in _values(name, notes) if value is not None]
        if not values:
            raise InputError(f'the feature "{name}" has no value in any case')
        numbers = [value for value in values if isinstance(value, float)]
        # Distinct values are counted, since one error code can fill half a column of numbers.
        if 2 * len(set(numbers)) > len(set(values)):
            quantiles = np.unique(numbers)  # of a flag or a score, where a rare value may say most
            if len(quantiles) > len(KNOT_QUANTILES):
                quantiles = np.quantile(numbers, KNOT_QUANTILES, method="nearest")
            return cls(name, tuple(sorted({float(f"{q:.{KNOT_DIGITS}g}") for q in quantiles})))
        common = Counter(map(_digest, values)).most_common(MAX_CATEGORIES)
        return cls(name, categories=tuple(key for key, n in common if n >= MIN_CATEGORY_CASES))

    def columns(self, notes: Sequence[Note]) -> list[NDArray[np.float64]]:
        """Columns between 0 and 1. The last marks a value that is missing or unreadable."""
        values = _values(self.name, notes)
        if self.knots:
            numbers = np.array([v if isinstance(v, float) else np.nan for v in values])
            missing = np.isnan(numbers)
            numbers[missing] = self.knots[len(self.knots) // 2]
            ramps = [np.interp(numbers, span, (0, 1)) for span in pairwise(self.knots)]
            return [*ramps, missing.astype(np.float64)]
        digests = np.array([-1 if value is None else _digest(value) for value in values])
        marks = [digests == category for category in self.categories]
        return [mark.astype(np.float64) for mark in (*marks, ~np.isin(digests, self.categories))]


def encode(features: Sequence[Feature], notes: Sequence[Note]) -> NDArray[np.float32]:
    """A row a note, with each feature's columns in turn."""
    columns = [column for feature in features for column in feature.columns(notes)]
    return np.array(columns, dtype=np.float32).reshape(len(columns), len(notes)).T


def field_key(name: str) -> str:
    return name.strip().casefold()


def _values(name: str, notes: Sequence[Note]) -> list[float | str | None]:
    key = field_key(name)
    return [
        _read(next((v for k, v in note.attributes.items() if field_key(k) == key), None))
        for note in notes
    ]


def _read(value: Value) -> float | str | None:
    """Go through text, so that a JSON value and the cell that spells it read the same."""
    text = "" if value is None else str(value).strip().casefold()
    if _THOUSANDS_OR_FRACTION.fullmatch(text):  # a guess could be wrong a thousandfold
        return None
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return text or None
    return number if math.isfinite(number) else None


def _digest(value: float | str) -> int:
    return xxh32_intdigest(str(value).encode(errors="replace"))
