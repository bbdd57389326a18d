"""Reads JSON lines as a table whose columns are the objects' fields."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from schemas import InputError
from triagewatch.files.opening import name_of, open_text, read_lines
from triagewatch.files.tables.header import Header, tidy_name
from triagewatch.files.tables.parquet_and_excel import binary_reader
from triagewatch.files.tables.table import Table

BLOCK_LINES = 10_000
# The messages' nested objects, and the prefix that their fields have as columns.
NESTED = {"attributes": "", "probabilities": "p_"}

_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def is_json_lines(path: Path, encoding: str | None = None) -> bool:
    """Whether the file starts with a JSON object, or its name says that it should."""
    if binary_reader(path):
        return False
    with open_text(path, encoding) as text:
        start = "".join(text.read(4096).split())
    if start.startswith("[{"):
        raise InputError(f"{name_of(path)} is a JSON array; write one object a line instead")
    return start.startswith("{") or path.name.lower().endswith((".jsonl", ".ndjson"))


def first_fields(path: Path, encoding: str | None) -> set[str]:
    """The top-level fields on the first line, or none if it is no JSON object."""
    _, line = next(read_lines(path, encoding), (0, ""))
    try:
        return set(_decode_object(line))
    except msgspec.DecodeError, RecursionError:
        return set()


def read_json_lines(path: Path, encoding: str | None) -> Iterator[Table]:
    # A field can first appear on the last line, and every batch must have the same columns.
    names = tuple({name: None for _, record in _records(path, encoding) for name in record})
    if not names:
        raise InputError(f"{name_of(path)} is empty")
    header, records = Header(name_of(path), names), _records(path, encoding)
    while block := list(islice(records, BLOCK_LINES)):
        rows = [[record.get(name) for name in names] for _, record in block]
        yield Table.of_rows(header, rows, [number for number, _ in block])


def _records(path: Path, encoding: str | None) -> Iterator[tuple[int, dict[str, str | None]]]:
    for number, line in read_lines(path, encoding):
        try:
            yield number, _flat(line)
        except msgspec.DecodeError, RecursionError:
            raise InputError(
                f"{name_of(path)}: line {number} is not one whole JSON object"
            ) from None


def _flat(line: str) -> dict[str, str | None]:
    cells: dict[str, str | None] = {}
    for name, value in _decode_object(line).items():
        if name in NESTED and bytes(value).startswith(b"{"):
            for inner, cell in _decode_object(value).items():
                cells.setdefault(NESTED[name] + tidy_name(inner), _text(cell))
        else:
            cells[tidy_name(name)] = _text(value)
    return cells


def _text(value: msgspec.Raw) -> str | None:
    """A number keeps the digits that it was written with."""
    written = bytes(value).decode()
    if written.startswith('"'):
        return msgspec.json.decode(written, type=str)
    return None if written == "null" else written
