"""Reads a table in any format, whole or in batches."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from schemas import InputError
from triagewatch.files.tables.delimited import read_delimited
from triagewatch.files.tables.header import fold_name
from triagewatch.files.tables.json_lines import is_json_lines, read_json_lines
from triagewatch.files.tables.parquet_and_excel import binary_reader
from triagewatch.files.tables.table import Table


def read_table(path: Path, encoding: str | None = None) -> Table:
    return Table.joined(list(_blocks(path, encoding)))


def read_batches(path: Path, rows: int, encoding: str | None = None) -> Iterator[Table]:
    """Tables of `rows` rows, then the rest. A file with only a header gives one empty table."""
    if rows < 1:
        raise ValueError("a batch needs at least one row")
    blocks = _blocks(path, encoding)
    waiting = next(blocks)
    while True:
        # The last batch is held back, so that it is empty only if the whole file is.
        while len(waiting) > rows:
            batch, waiting = waiting.split(rows)
            yield batch
        if (block := next(blocks, None)) is None:
            yield waiting
            return
        waiting = Table.joined([waiting, block])


def _blocks(path: Path, encoding: str | None) -> Iterator[Table]:
    """At least one table, in whatever sizes suit the format."""
    read_text = read_json_lines if is_json_lines(path, encoding) else read_delimited
    read_binary = binary_reader(path)
    last = None
    for block in read_binary(path) if read_binary else read_text(path, encoding):
        yield block
        last = block if len(block) else last
    if last is not None and _is_totals(last.frame.row(-1)):
        raise InputError(
            f"{last.header.source}: row {last.row_numbers[-1]} holds totals, not a referral; "
            "delete it"
        )


def _is_totals(row: Sequence[str | None]) -> bool:
    return fold_name(row[0] or "").rstrip("s:") in ("total", "grandtotal") and not all(row)
