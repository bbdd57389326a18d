"""Rows of text cells, and their columns as the types that commands need."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from schemas import InputError
from triagewatch.files.tables.cell_errors import CellError
from triagewatch.files.tables.header import Header
from triagewatch.files.tables.numbers import CellValue, to_numbers, to_values
from triagewatch.files.tables.times import DateOrder, to_times

# Fixed-width exports pad with NUL, and text from web pages with no-break and zero-width spaces.
_PADDING = " \t\n\r\v\f\0\xa0\u2003\u2009\u200b\u202f\u3000\ufeff"


def text_schema(columns: int) -> pl.Schema:
    """Columns go by their place, because a file's own names can be empty or repeated."""
    return pl.Schema({str(place): pl.String() for place in range(columns)})


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A whole file or a batch of one. Methods take a column in any spelling that `find` does."""

    header: Header
    frame: pl.DataFrame  # the cells as they were read
    row_numbers: NDArray[np.int64]  # as a spreadsheet shows them: titles and the header count
    # Shared by a file's batches, so that a column has one reading.
    _date_orders: dict[str, DateOrder | None] = field(default_factory=dict)

    @classmethod
    def of_frame(cls, header: Header, frame: pl.DataFrame, row_numbers: NDArray[np.int64]) -> Self:
        """Leaves out rows in which every cell is empty."""
        frame = frame.rename(dict(zip(frame.columns, text_schema(frame.width), strict=True)))
        filled = pl.repeat(False, len(frame), eager=True)
        for column in frame:
            filled |= column.str.strip_chars(_PADDING).fill_null("") != ""
            if filled.all():
                return cls(header, frame, row_numbers)
        return cls(header, frame.filter(filled), row_numbers[filled.to_numpy()])

    @classmethod
    def of_rows(
        cls, header: Header, rows: Sequence[Sequence[str | None]], row_numbers: Sequence[int]
    ) -> Self:
        frame = pl.DataFrame(rows, text_schema(len(header.names)), orient="row")
        return cls.of_frame(header, frame, np.array(row_numbers, dtype=np.int64))

    @staticmethod
    def joined(tables: Sequence[Table]) -> Table:
        return replace(
            tables[0],
            frame=pl.concat(table.frame for table in tables),
            row_numbers=np.concatenate([table.row_numbers for table in tables]),
        )

    def split(self, rows: int) -> tuple[Self, Self]:
        return (
            replace(self, frame=self.frame[:rows], row_numbers=self.row_numbers[:rows]),
            replace(self, frame=self.frame[rows:], row_numbers=self.row_numbers[rows:]),
        )

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def columns(self) -> list[str]:
        """As written, trimmed. Keep them out of messages: the file may have no header."""
        return list(self.header.names)

    def find(self, name: str) -> str | None:
        """The column of that name, or else the one that differs only in case, spaces, _ and -."""
        place = self.header.find(name)
        return None if place is None else self.header.names[place]

    def column(self, name: str) -> str:
        return self.header.names[self.header.place(name)]

    def optional(self, given: str | None, default: str) -> str | None:
        """A column that the user named must be there; the default need not be."""
        return self.find(default) if given is None else self.column(given)

    def where(self, row_index: int, column: str) -> str:
        return f'row {self.row_numbers[row_index]}, column "{column}"'

    def cells(self, column: str) -> pl.Series:
        """Trimmed, null where empty, with plain spaces and one encoding of each accent."""
        cells = self._trimmed(column)
        if cells.str.contains(r"[^[:ascii:]]").any():
            return cells.str.normalize("NFC").str.replace_all("[\xa0\u202f]", " ")
        return cells

    def texts(self, columns: Sequence[str]) -> list[str]:
        """The columns' cells, joined by a space."""
        parts = [pl.lit(self.cells(column)) for column in columns]
        joined = pl.select(pl.concat_str(parts, separator=" ", ignore_nulls=True))
        return joined.to_series().to_list()

    def numbers(self, column: str) -> NDArray[np.float64]:
        """NaN where empty. 0,5 and 50% are both 0.5."""
        plain = self.frame.to_series(self.header.place(column)).cast(pl.Float64, strict=False)
        if plain.is_finite().all(ignore_nulls=False):  # trimming takes longer than converting
            return plain.to_numpy(writable=True)
        with self._locating(column):
            return to_numbers(self._trimmed(column)).to_numpy(writable=True)

    def times(self, column: str, order: DateOrder | None = None) -> NDArray[np.float64]:
        """Unix seconds, NaN where empty. A time with no zone is UTC."""
        name = self.column(column)
        with self._locating(column):
            seconds, self._date_orders[name] = to_times(
                self._trimmed(name), order or self._date_orders.get(name)
            )
        return seconds.to_numpy(writable=True)

    def attributes(self, columns: Sequence[str]) -> list[dict[str, CellValue]]:
        """One mapping a row, keyed by the names as given. 7 is a number, but 007 stays text."""
        values = {column: to_values(self.cells(column)) for column in columns}
        return [{name: cells[row] for name, cells in values.items()} for row in range(len(self))]

    def _trimmed(self, column: str) -> pl.Series:
        # It stays named by its place: Polars would take a name such as ^a$ for a pattern.
        cells = self.frame.to_series(self.header.place(column)).str.strip_chars(_PADDING)
        empty = cells == ""
        return cells.set(empty, None) if empty.any() else cells

    @contextmanager
    def _locating(self, column: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise InputError(f"{self.where(error.index, column)}: {error}") from None
