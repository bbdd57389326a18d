"""Reads CSV and its relatives."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from schemas import InputError
from triagewatch.files.opening import name_of, open_text
from triagewatch.files.tables.formulas import unguarded
from triagewatch.files.tables.header import OPENING_ROWS, Header
from triagewatch.files.tables.table import Table, text_schema

SEPARATORS = (",", ";", "\t", "|")
NO_SEPARATOR = "\x1f"  # for a table of one column, where a comma is only a comma
BLOCK_CHARACTERS = 2**21
MAX_CELL_CHARACTERS = 2**24  # past this, a quote was left open


@dataclass(frozen=True)
class _Layout:
    header: Header
    separator: str
    padded: bool  # a space follows each separator
    width: int  # counts the unnamed cells that a trailing separator adds
    header_lines: int


def read_delimited(path: Path, encoding: str | None) -> Iterator[Table]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    with open_text(path, encoding) as text:
        layout = _layout(text, name_of(path))
        text.seek(0)
        for _ in range(layout.header_lines):
            text.readline()
        yield Table.of_rows(layout.header, [], [])

        line, row = layout.header_lines + 1, (layout.header.row or 0) + 1
        while block := text.read(BLOCK_CHARACTERS) + text.readline():
            if (frame := _split(block, layout)) is not None:
                lines = len(frame)
            else:
                frame, lines = _parse(block, text, layout, line)
            if "'" in block or '"' in block:
                frame = frame.select(unguarded(pl.all()))
            yield Table.of_frame(layout.header, frame, np.arange(row, row + len(frame)))
            line, row = line + lines, row + len(frame)


def _layout(text: IO[str], source: str) -> _Layout:
    from clevercsv import Detector  # slow to import, and only this format needs it

    sample = "".join(islice(text, OPENING_ROWS)).replace("\0", "")
    dialect = Detector().detect(sample, delimiters=list(SEPARATORS)) if sample.strip() else None
    separator = dialect.delimiter if dialect and dialect.delimiter else ","

    text.seek(0)
    reader = csv.reader(text, delimiter=separator)
    try:
        opening = [(cells, reader.line_num) for cells in islice(reader, OPENING_ROWS)]
    except csv.Error:
        raise InputError(f"{source}: a quote in the first rows is never closed") from None
    header = Header.among([cells for cells, _ in opening], source)
    cells, lines = opening[(header.row or 1) - 1]
    padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1 : len(header.names)])
    # Split without skipping the padding, a quoted name still has its quotes.
    names = [name.strip('"') if padded else name for name in header.names]
    plain = pl.select(unguarded(pl.lit(pl.Series(names)))).to_series()
    header = replace(header, names=tuple(plain))
    return _Layout(header, separator if len(cells) > 1 else NO_SEPARATOR, padded, len(cells), lines)


def _split(block: str, layout: _Layout) -> pl.DataFrame | None:
    """The fast way, for whole rows with no quotes. Polars alone would pad a short row."""
    lines = block.count("\n") + (not block.endswith("\n"))
    regular = block.count(layout.separator) == lines * (layout.width - 1)
    if regular and '"' not in block and layout.width == len(layout.header.names):
        with suppress(pl.exceptions.PolarsError):  # one row is long and another short
            frame = pl.read_csv(
                block.encode(),
                has_header=False,
                separator=layout.separator,
                quote_char=None,
                schema=text_schema(layout.width),
            )
            return frame if len(frame) == lines else None
    return None


def _parse(block: str, rest: IO[str], layout: _Layout, line: int) -> tuple[pl.DataFrame, int]:
    """The block's rows and how many lines they took. The last row may run on into `rest`."""
    lines = io.StringIO(block).readlines()
    reader = csv.reader(
        chain(lines, rest), delimiter=layout.separator, skipinitialspace=layout.padded, strict=True
    )
    source, named = layout.header.source, len(layout.header.names)
    rows, done = [], 0
    try:
        for cells in reader:
            if not named <= len(cells) <= layout.width or "".join(cells[named:]).strip():
                if "".join(cells).strip():
                    raise InputError(
                        f"{source}: line {line + done} has {len(cells)} cell(s) but the header on "
                        f"line {layout.header_lines} names {named}; name every column, and put "
                        "quotes around text that holds a separator or a line break"
                    )
                cells = [""] * named
            rows.append(cells[:named])
            if (done := reader.line_num) >= len(lines):
                break
    except csv.Error:
        raise InputError(
            f"{source}: line {line + done} has a quote that is not closed at the end of its cell; "
            'inside quotes, write a quote as ""'
        ) from None
    return pl.DataFrame(list(zip(*rows, strict=True)), text_schema(named), orient="col"), done
