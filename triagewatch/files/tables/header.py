"""A table's header: which row it is, and which column a user means by a name."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from statistics import median_high
from typing import Self

from schemas import InputError

PROBABILITY_COLUMN = re.compile(r"p[_ ]\s*(.+)", re.IGNORECASE)
OPENING_ROWS = 30  # a title and export details take up fewer than half of these
# A suggestion is nearly what the user typed, so it gives nothing away if the header is a patient's.
SUGGESTION_LIKENESS = 0.7


def fold_name(name: str) -> str:
    """The form in which two spellings of one column's name are equal."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name)).casefold()


def tidy_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


@dataclass(frozen=True, repr=False)
class Header:
    source: str
    names: tuple[str, ...]
    row: int | None = None  # None where the format names its columns in another way

    @classmethod
    def among(cls, opening: Sequence[Sequence[str]], source: str) -> Self:
        """The first row that is more than half as full as most. Those above it are a title."""
        filled = [sum(bool(cell.strip()) for cell in row) for row in opening]
        if not any(filled):
            raise InputError(f"{source} is empty")
        usual = median_high(filter(None, filled))
        index = next(index for index, cells in enumerate(filled) if cells > usual / 2)
        names = [tidy_name(cell) for cell in opening[index]]
        while not names[-1]:
            names.pop()
        return cls(source, tuple(names), index + 1)

    def find(self, name: str) -> int | None:
        places = [place for place, own in enumerate(self.names) if own == name] or [
            place
            for place, own in enumerate(self.names)
            if own and fold_name(own) == fold_name(name)
        ]
        if len(places) > 1:
            raise InputError(
                f"{self.source}: columns {places[0] + 1} and {places[1] + 1} "
                f'could both be "{name}"; rename one'
            )
        return places[0] if places else None

    def nearest(self, name: str) -> str | None:
        spellings = {fold_name(own): own for own in self.names}
        near = get_close_matches(fold_name(name), spellings, 1, SUGGESTION_LIKENESS)
        return spellings[near[0]] if near else None

    def place(self, name: str) -> int:
        if (place := self.find(name)) is not None:
            return place
        missing = f'{self.source} has no column "{name}"'
        if near := self.nearest(name):
            raise InputError(f'{missing}; did you mean "{near}"?')
        if self.row is None:
            raise InputError(missing)
        raise InputError(
            f"{missing}: row {self.row} was read as its header, and none of the "
            f"{len(self.names)} names there is like it"
        )
