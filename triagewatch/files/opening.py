"""Opens a path as bytes or as text, whether it is a file, gzip, a pipe or standard input."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, TextIO, cast

import chardet

from schemas import InputError

STANDARD_STREAM = Path("-")
GZIP_SIGNATURE = b"\x1f\x8b"
SAMPLE_BYTES = 65_536
# Given every code page, the detector reads one accent in English notes as Baltic or Cyrillic.
ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp932", "cp949", "gb18030"),
)
OTHER_CODE_PAGES = ("cp874", "big5", *(f"cp125{page}" for page in "0134567"))
# On short notes, the right one of those scores from 0.06, and over three times what 1252 does.
# A word such as "résumé" looks Hungarian too, but by less.
MIN_CONFIDENCE, MIN_LEAD = 0.05, 3


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_STREAM else str(path)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, unzipped and seekable."""
    try:
        with ExitStack() as stack:
            if path == STANDARD_STREAM or path.is_fifo():
                file = _copy_of_pipe(path, sys.stdin).rewound()
            else:
                file = stack.enter_context(path.open("rb"))
            if starts_with(file, GZIP_SIGNATURE):
                file = cast(IO[bytes], stack.enter_context(gzip.open(file)))
            yield file
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise InputError(f"{name_of(path)}: the gzip data is damaged or cut short") from None
    except OSError as error:
        raise InputError(f"cannot read {name_of(path)}: {error.strerror}") from None


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """The file's text, with no byte-order mark and with every line ending in a line feed."""
    with open_bytes(path) as file:
        encoding = _encoding_of(_telling_bytes(file))
        if encoding is None:
            raise InputError(f"{name_of(path)} is a binary file, not text; export it as CSV")
        text = io.TextIOWrapper(file, encoding)
        try:
            yield text
        except UnicodeError:
            text.seek(0)
            text.reconfigure(errors="replace")
            line = next((n for n, line in enumerate(text, 1) if "\ufffd" in line), 1)
            raise InputError(
                f"{name_of(path)}: line {line} is not {encoding} text like the lines before it; "
                "save the whole file as UTF-8"
            ) from None
        finally:
            text.detach()  # or it would close the copy of a pipe


def read_lines(path: Path) -> Generator[str, None, None]:
    """Every line of a text file, blank ones too, without its ending."""
    with open_text(path) as text:
        for line in text:
            yield line.removesuffix("\n")


def starts_with(file: IO[bytes], signatures: bytes | tuple[bytes, ...]) -> bool:
    start = file.read(8)
    file.seek(0)
    return start.startswith(signatures)


def _encoding_of(sample: bytes) -> str | None:
    usual = chardet.detect(sample, include_encodings=ENCODINGS)
    if sample.isascii() or str(usual["encoding"]).lower().startswith("utf"):
        return usual["encoding"]
    # Ids, dates and English say nothing about the code page, and would drown the words that do.
    words = dict.fromkeys(re.findall(rb'[^\s,;"]{3,}', sample))
    telling = b" ".join(word for word in words if not word.isascii())
    best, *others = chardet.detect_all(
        telling, ignore_threshold=True, include_encodings=ENCODINGS + OTHER_CODE_PAGES
    )
    rival = max((r["confidence"] for r in others if r["encoding"] == usual["encoding"]), default=0)
    clear = bool(telling) and best["confidence"] >= max(MIN_CONFIDENCE, MIN_LEAD * rival)
    return best["encoding"] if clear else usual["encoding"]


def _telling_bytes(file: IO[bytes]) -> bytes:
    """A sample for the detector. The first accent can be a million rows down."""
    sample = block = file.read(SAMPLE_BYTES)
    while block and block.isascii():
        block = file.read(SAMPLE_BYTES)
    if block:
        sample = block + file.read(SAMPLE_BYTES)
    file.seek(0)
    return sample


class _Copy:
    """A pipe can be read only once, so its bytes are kept in a file that has no name."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with this object
        weakref.finalize(self, self._file.close)
        shutil.copyfileobj(pipe, self._file)

    def rewound(self) -> IO[bytes]:
        self._file.seek(0)
        return self._file


@lru_cache(maxsize=8)
def _copy_of_pipe(path: Path, stdin: TextIO) -> _Copy:
    if path == STANDARD_STREAM:
        return _Copy(stdin.buffer)
    with path.open("rb") as pipe:
        return _Copy(pipe)
