"""Reads CSV and its relatives.

Polars parses. Alone it would pad a short row and lose its place at an inch mark, so stray quotes
are put right before it, and each row's cells are counted.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from schemas import InputError
from triagewatch.files.opening import name_of, open_text
from triagewatch.files.tables.formulas import unguarded
from triagewatch.files.tables.header import OPENING_ROWS, Header
from triagewatch.files.tables.table import Table, text_schema

SEPARATORS = (",", ";", "\t", "|")
NO_SEPARATOR = "\x1f"  # for a table of one column, where a comma is only a comma
BLOCK_CHARACTERS = 2**21
MAX_CELL_CHARACTERS = 2**24  # past this, a quote was left open
BAD_QUOTE = "\r"  # marks a cell whose quote does not close at its end; `open_text` leaves no other


@dataclass(frozen=True)
class _Layout:
    header: Header
    separator: str
    padded: bool  # a space follows each separator
    width: int  # counts the unnamed cells that a trailing separator adds
    header_lines: int


def read_delimited(path: Path, encoding: str | None) -> Iterator[Table]:
    with open_text(path, encoding) as text:
        layout = _layout(text, name_of(path))
        text.seek(0)
        for _ in range(layout.header_lines):
            text.readline()
        yield Table.of_rows(layout.header, [], [])

        line, row = layout.header_lines + 1, (layout.header.row or 0) + 1
        while lines := text.read(BLOCK_CHARACTERS) + text.readline():
            block = _whole_rows(lines, text, layout.separator, layout.padded)
            frame = _checked_cells(block, layout, line)
            if "'" in block:
                frame = frame.select(unguarded(pl.all()))
            if layout.padded:
                frame = frame.select(pl.all().str.strip_chars_start(" "))
            yield Table.of_frame(layout.header, frame, np.arange(row, row + len(frame)))
            line, row = line + (block.count("\n") if '"' in block else len(frame)), row + len(frame)


def _layout(text: IO[str], source: str) -> _Layout:
    separator = _separator("".join(islice(text, OPENING_ROWS)).replace("\0", ""))
    text.seek(0)
    rows = [_whole_rows(line, text, separator) for line in islice(text, OPENING_ROWS)]
    block = "".join(rows).replace(BAD_QUOTE, "")  # a title may have words after its quotes
    widths = _widths(block, separator)
    squared = _cells(block, separator, int(widths.max(initial=1))).rows()
    opening = [cells[:width] for cells, width in zip(squared, widths, strict=True)]
    header = Header.among(opening, source)
    cells, lines = opening[(header.row or 1) - 1], "".join(rows[: header.row]).count("\n")
    padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1 : len(header.names)])
    # Split without skipping the padding, a quoted name still has its quotes.
    names = [name.strip('"') if padded else name for name in header.names]
    plain = pl.select(unguarded(pl.lit(pl.Series(names)))).to_series()
    header = replace(header, names=tuple(plain))
    return _Layout(header, separator if len(cells) > 1 else NO_SEPARATOR, padded, len(cells), lines)


def _separator(sample: str) -> str:
    if not sample.strip() or set(sample).isdisjoint(SEPARATORS[1:]):
        return ","
    from clevercsv import Detector  # slow to import, and most files leave it no choice

    dialect = Detector().detect(sample, delimiters=list(SEPARATORS))
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _whole_rows(lines: str, rest: IO[str], separator: str, padded: bool = False) -> str:
    """With quotes only around whole cells. The last row may run on into `rest`."""
    ends, inside = f"{separator}\n", '(?:[^"]++|"")*+'
    sound = rf'(?:"{inside}(?:"[{ends}]|\Z)|[^"{ends}]*+[{ends}])++'
    odd = rf'{" *" * padded}(?:"(?P<quoted>{inside})(?P<closed>"?))?(?P<bare>[^{ends}]*+)'

    def requoted(cell: re.Match[str]) -> str:
        if cell["bare"] is None:
            return cell[0]
        mark = BAD_QUOTE if cell["closed"] and cell["bare"] else ""
        content = (cell["quoted"] or "") + mark + cell["bare"].replace('"', '""')
        return f'"{content}"{cell["end"]}' if cell["end"] else f'"{content}'

    parts, opened, overrun = [], "", -len(lines)
    for part in chain([lines], rest):
        part = opened + part.removesuffix("\n") + "\n"
        if '"' in part:
            part = re.sub(rf"{sound}|(?!\Z){odd}(?P<end>[{ends}]?)", requoted, part)
        parts.append(part.removeprefix(opened))
        if not (opened := '"' * (part.count('"') % 2)):
            return "".join(parts)
        if (overrun := overrun + len(part)) > MAX_CELL_CHARACTERS:
            break
    return "".join(parts) + f'{BAD_QUOTE}"\n'


def _cells(block: str, separator: str, width: int) -> pl.DataFrame:
    """A short row is padded, and a long one cut."""
    # From the first row, Polars would guess at a width, a byte-order mark and a compression.
    first = separator.join("_" * width)
    return pl.read_csv(
        f"{first}\n{block}".encode(),
        has_header=False,
        separator=separator,
        schema=text_schema(width),
        empty_string_is_null=False,
        truncate_ragged_lines=True,
    )[1:]


def _widths(block: str, separator: str) -> NDArray[np.intp]:
    """Each row's number of cells: its separators and its line feed, outside quotes."""
    others = bytes(set(range(256)) - set(f'{separator}"\n'.encode()))
    marks = np.frombuffer(block.encode().translate(None, others), np.uint8)
    if (quotes := marks == ord('"')).any():
        marks = marks[~(quotes | np.logical_xor.accumulate(quotes))]
    return np.diff(np.flatnonzero(marks == ord("\n")), prepend=-1)


def _checked_cells(block: str, layout: _Layout, first_line: int) -> pl.DataFrame:
    """The named columns. Only an empty row may have another number of cells than the header."""
    named, separator = len(layout.header.names), layout.separator
    frame, widths = _cells(block, separator, layout.width), _widths(block, separator)
    ragged = pl.Series((widths < named) | (widths > layout.width))
    for unnamed in frame.get_columns()[named:]:
        ragged |= unnamed.str.contains(r"\S")
    if ragged.any() or BAD_QUOTE in block:
        rows = pl.Series([block]).str.extract_all('(?:[^"\n]|"[^"]*")*\n').explode()
        misquoted = rows.str.contains(BAD_QUOTE)
        empty = rows.str.contains(rf'^(?:(?:"\s*")?\s*[{separator}\n])*$')
        if (faulty := misquoted | (ragged & ~empty)).any():
            bad = faulty.arg_true()[0]
            fault = (
                "a quote that is not closed at the end of its cell; "
                'inside quotes, write a quote as ""'
                if misquoted[bad]
                else f"{widths[bad]} cell(s) but the header on line {layout.header_lines} names "
                f"{named}; name every column, and put quotes around text that holds a separator "
                "or a line break"
            )
            line = first_line + "".join(rows[:bad]).count("\n")
            raise InputError(f"{layout.header.source}: line {line} has {fault}")
    return frame[:, :named]
