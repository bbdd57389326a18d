"""Opens a path as bytes or as text, whether it is a file, gzip, a pipe or standard input."""

import atexit
import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import IO, TextIO, cast

from schemas import InputError
from schemas.encoding import encoding_of

STANDARD_STREAM = Path("-")
GZIP_SIGNATURE = b"\x1f\x8b"


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_STREAM else str(path)


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """The file's content, unzipped and seekable."""
    try:
        with ExitStack() as stack:
            if path == STANDARD_STREAM or path.is_fifo():
                (file := _copy_of_pipe(path, sys.stdin)).seek(0)
            else:
                file = stack.enter_context(path.open("rb"))
            if file.peek(2).startswith(GZIP_SIGNATURE):
                file = cast(io.BufferedReader, stack.enter_context(gzip.open(file)))
            yield file
    except gzip.BadGzipFile, zlib.error, EOFError:
        raise InputError(f"{name_of(path)}: the gzip data is damaged or cut short") from None
    except OSError as error:
        raise InputError(f"cannot read {name_of(path)}: {error.strerror}") from None


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[IO[str]]:
    """The file's text, with no byte-order mark and with every line ending in a line feed."""
    with open_bytes(path) as file:
        if (encoding := encoding_of(file, encoding)) is None:
            raise InputError(
                f"{name_of(path)} is a binary file; export it as CSV, or give --encoding"
            )
        text = io.TextIOWrapper(file, encoding)
        try:
            yield text
        except UnicodeError:
            text.seek(0)
            text.reconfigure(errors="replace")
            line = 1
            with suppress(UnicodeError):  # "utf-16" takes no file without a byte-order mark
                line = next((n for n, line in enumerate(text, 1) if "\ufffd" in line), 1)
            raise InputError(
                f"{name_of(path)}: line {line} is not {encoding} text; name the file's encoding "
                "with --encoding, or save all of it as UTF-8"
            ) from None
        finally:
            text.detach()  # or it would close the copy of a pipe


def read_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """The number and text of each line that is not blank."""
    with open_text(path, encoding) as text:
        yield from ((n, line.rstrip("\n")) for n, line in enumerate(text, 1) if line.strip())


@cache
def _copy_of_pipe(path: Path, stdin: TextIO) -> io.BufferedReader:
    """A pipe can be read only once, so its bytes are kept in a file that has no name."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the process
    atexit.register(copy.close)
    with nullcontext(stdin.buffer) if path == STANDARD_STREAM else path.open("rb") as pipe:
        shutil.copyfileobj(pipe, copy)
    return cast(io.BufferedReader, copy)
