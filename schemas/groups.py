"""Turns an attribute's value into the name of a subgroup."""

import bisect
import re
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

from xxhash import xxh32_hexdigest

from schemas.scale import fold

USUAL_SUBGROUPS = ("age", "sex", "site")
# A hospital's full name with its department has 120 characters. A longer value may be a note.
MAX_GROUP_LENGTH = 160

# Infants, children, young adults, the middle-aged, and the two usual thresholds of old age.
AGE_BANDS = (0, 5, 18, 40, 65, 75)
_BAND_NAMES = (None, *(f"{a}-{b - 1}" for a, b in pairwise(AGE_BANDS)), f"{AGE_BANDS[-1]}+")
_AGE = re.compile(
    r"(.*?\d)\s*(y|yo|y/o|y\.o|yrs?|years?|mo|mos|months?|w|wks?|weeks?|d|days?)\b\.?( old)?"
)
_IN_A_YEAR = {"y": 1, "m": 12, "w": 52, "d": 365}

# A site has few attributes and few values, and each referral brings them again.
_folded_name = lru_cache(1024)(fold)


@lru_cache(4096, typed=True)
def group_of(attribute: str, value: Hashable) -> str | None:
    """Age comes in bands. Any other value is its own group, under a digest if it is very long.

    >>> group_of("Age", "81"), group_of("age", 4.5), group_of("site", " North ")
    ('75+', '0-4', 'north')
    >>> [group_of("age", each) for each in ("080Y", "18 months", "41 years old", "5-17")]
    ['75+', '0-4', '40-64', '5-17']
    >>> group_of("site", "north " * 30)[:10]
    'long name '
    """
    text = "" if value is None else fold(str(value))
    if fold(attribute) == "age":
        with suppress(ValueError, OverflowError):  # it may be in bands already
            return _BAND_NAMES[bisect.bisect(AGE_BANDS, int(_years(text)))]
    if len(text) > MAX_GROUP_LENGTH:
        return f"long name {xxh32_hexdigest(text.encode(errors='replace'))}"
    return text or None


def groups_in(attributes: Mapping[str, Hashable] | None, names: Iterable[str]) -> dict[str, str]:
    """The group under each of these attributes that has a value."""
    values = {_folded_name(name): value for name, value in (attributes or {}).items()}
    groups = (
        {name: group_of(name, values.get(_folded_name(name))) for name in names} if values else {}
    )
    return {name: group for name, group in groups.items() if group}


def _years(age: str) -> float:
    number, unit = found.group(1, 2) if (found := _AGE.fullmatch(age)) else (age, "y")
    return float(number.replace(",", ".")) / _IN_A_YEAR[unit[0]]
