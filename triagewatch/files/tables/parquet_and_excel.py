"""Reads Parquet files and Excel workbooks."""

from collections.abc import Callable, Iterator
from gzip import GzipFile
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from schemas import InputError
from triagewatch.files.opening import name_of, open_bytes
from triagewatch.files.tables.header import OPENING_ROWS, Header, tidy_name
from triagewatch.files.tables.table import Table

PARQUET_SIGNATURE = b"PAR1\x15"
EXCEL_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx is a zip; .xls is older
BLOCK_ROWS = 100_000


def binary_reader(path: Path) -> Callable[[Path], Iterator[Table]] | None:
    with open_bytes(path) as file:
        start = file.peek(8)
    if start.startswith(PARQUET_SIGNATURE):
        return _read_parquet
    return _read_excel if start.startswith(EXCEL_SIGNATURES) else None


def _read_parquet(path: Path) -> Iterator[Table]:
    with open_bytes(path) as file:
        try:
            # Polars reads from the descriptor, where gzip's bytes are still packed.
            content = file.read() if isinstance(file, GzipFile) else file
            scan = _as_text(pl.scan_parquet(content))
            header = Header(name_of(path), tuple(map(tidy_name, scan.collect_schema().names())))
            yield Table.of_rows(header, [], [])
            done = 0
            while len(frame := scan.slice(done, BLOCK_ROWS).collect()):
                yield Table.of_frame(header, frame, done + 1 + np.arange(len(frame)))
                done += len(frame)
        except pl.exceptions.PolarsError, pl.exceptions.PanicException:
            raise InputError(
                f"{name_of(path)}: the Parquet file is damaged, or has a column of bytes or an "
                "impossible date"
            ) from None


def _as_text(scan: pl.LazyFrame) -> pl.LazyFrame:
    """Lists, such as an embedding, are left out: no command has a use for them."""
    return scan.select(~cs.nested()).with_columns(
        # Pandas stores whole numbers as floats if one is missing, and id 7.0 would match nothing.
        cs.float().fill_nan(None).cast(pl.String).str.strip_suffix(".0"),
        cs.duration().dt.to_string(),
        (~cs.float() & ~cs.duration()).cast(pl.String),
    )


def _read_excel(path: Path) -> Iterator[Table]:
    import fastexcel  # only this format needs it

    with open_bytes(path) as file:
        try:
            book = fastexcel.read_excel(file.read())
            sheet = book.load_sheet(0, header_row=None, skip_rows=0, dtypes="string").to_polars()
        except fastexcel.FastExcelError:
            raise InputError(
                f"{name_of(path)} is a zip archive, or a workbook that is damaged or has a "
                "password; export the table as CSV"
            ) from None
    opening = sheet.head(OPENING_ROWS).fill_null("").rows()
    header = Header.among(opening, f"the first sheet of {name_of(path)}")
    frame = sheet[header.row :, : len(header.names)]
    yield Table.of_frame(header, frame, np.arange(len(sheet))[header.row :] + 1)
