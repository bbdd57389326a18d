"""Turns an attribute's value into the name of a subgroup."""

import bisect
from contextlib import suppress
from itertools import pairwise

from schemas.limits import MAX_LABEL_LENGTH
from schemas.scale import fold

# Infants, children, young adults, the middle-aged, and the two usual thresholds of old age.
AGE_BANDS = (0, 5, 18, 40, 65, 75)
_BAND_NAMES = (None, *(f"{a}-{b - 1}" for a, b in pairwise(AGE_BANDS)), f"{AGE_BANDS[-1]}+")


def group_of(attribute: str, value: object) -> str | None:
    """Age comes in bands. Any other value is its own group, unless it is long enough to be a note.

    >>> group_of("Age", "81"), group_of("age", 4.5), group_of("site", " North ")
    ('75+', '0-4', 'north')
    """
    text = "" if value is None else fold(str(value))
    if fold(attribute) == "age":
        with suppress(ValueError, OverflowError):  # it may be in bands already
            return _BAND_NAMES[bisect.bisect(AGE_BANDS, int(float(text.replace(",", "."))))]
    return text if 0 < len(text) <= MAX_LABEL_LENGTH else None
