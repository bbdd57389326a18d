"""Writes a table back as CSV, with columns added."""

import secrets
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import polars as pl
from numpy.typing import NDArray

from schemas import InputError
from triagewatch.files.opening import STANDARD_STREAM
from triagewatch.files.tables.formulas import guarded
from triagewatch.files.tables.header import PROBABILITY_COLUMN, fold_name
from triagewatch.files.tables.table import Table


class CsvWriter:
    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name = file, name
        self._names: list[str] | None = None

    def write(self, table: Table, added: Mapping[str, Sequence[object] | NDArray[Any]]) -> None:
        """Append the table's rows, each followed by its `added` values. None and NaN are empty."""
        kept = _kept_places(table.columns, list(added))
        names = [table.columns[place] for place in kept] + list(added)
        if self._names is None:
            self._names = names
            self._append([pl.Series([name]) for name in names])
        if names != self._names or any(len(values) != len(table) for values in added.values()):
            raise ValueError("every batch needs the same columns, with one value a row")
        self._append(
            [table.frame.to_series(place) for place in kept]
            + [pl.Series(values, strict=False) for values in added.values()]
        )

    def _append(self, columns: Sequence[pl.Series]) -> None:
        frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
        frame = frame.fill_nan(None).with_columns(guarded(pl.col(pl.String).replace("", None)))
        with _writing(self._name):
            self._file.write(frame.write_csv(include_header=False).encode())
            self._file.flush()


@contextmanager
def open_csv(out: Path | None, source: Path) -> Iterator[CsvWriter]:
    """With no `out`, it writes to standard output."""
    if out is None or out == STANDARD_STREAM:
        yield CsvWriter(sys.stdout.buffer, "standard output")
        return
    with open_output(out, source) as file:
        yield CsvWriter(file, str(out))


@contextmanager
def open_output(out: Path, source: Path) -> Iterator[IO[bytes]]:
    """A file that appears only once it is whole, and never in place of the input."""
    with suppress(OSError):  # one of them does not exist
        if out.is_file() and out.samefile("/dev/stdin" if source == STANDARD_STREAM else source):
            raise InputError(f"{out} is the input; give another file to write to")

    with _writing(out):
        # A device or a pipe must be written to, not replaced.
        in_place = out.exists() and not out.is_file()
        target = out.resolve()
        draft = out if in_place else target.with_name(f".{secrets.token_hex(8)}.partial")
        file = draft.open("wb")
    try:
        with _writing(out):
            if out.is_file():
                shutil.copymode(out, draft)
        yield file
        with _writing(out):
            file.close()
            if not in_place:
                draft.replace(target)
    finally:
        with suppress(OSError):  # the failure to write has been reported
            file.close()
        if not in_place:
            draft.unlink(missing_ok=True)


def _kept_places(columns: Sequence[str], added: Sequence[str]) -> list[int]:
    """Leave out an earlier run's columns, with its probabilities for classes that we lack."""
    replaced = set(map(fold_name, added))
    rerun = any(map(PROBABILITY_COLUMN.match, added)) and not replaced.isdisjoint(
        map(fold_name, columns)
    )
    return [
        place
        for place, name in enumerate(columns)
        if fold_name(name) not in replaced and not (rerun and PROBABILITY_COLUMN.match(name))
    ]


@contextmanager
def _writing(name: Path | str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # `| head` is not a mistake, and the command line ends quietly on it
    except OSError as error:
        raise InputError(f"cannot write {name}: {error.strerror}") from None
