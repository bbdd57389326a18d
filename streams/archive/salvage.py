"""Reads the rows of a damaged archive, page by page, so that a bad page hides no other.

SQLite finds a table through its root page. So a copy of the file is given a new first page with one
table, whose root is set to each leaf page in turn.
"""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

PAGE_BYTES = 4096  # SQLite's default, with which every archive is made
_TABLE_LEAF = b"\x0d"  # the first byte of a page that holds rows
_PAGE_COUNT = slice(28, 32)  # in the header. If it is zero, the file's size counts.
_MOST_COLUMNS = 10


class _Garbled:
    pass


def rows_in(damaged: Path, copy: Path) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Each with its table, as today's format has it. The caller must shred the `copy`."""
    copy.touch(mode=0o600)
    shutil.copyfile(damaged, copy)
    with copy.open("r+b") as file:
        file.write(_first_page())
        leaves = [
            number
            for number, page in enumerate(iter(lambda: file.read(PAGE_BYTES), b""), start=2)
            if page.startswith(_TABLE_LEAF)
        ]
    with closing(sqlite3.connect(copy, autocommit=True)) as db:
        db.text_factory = _decoded
        for number in leaves:
            db.executescript(
                "PRAGMA writable_schema = ON; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                f"UPDATE sqlite_schema SET rootpage = {number}; PRAGMA writable_schema = RESET"
            )
            try:
                rows = db.execute("SELECT * FROM page").fetchall()
            except sqlite3.DatabaseError:
                continue
            yield from filter(None, map(_recognised, rows))


def _first_page() -> bytes:
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE page ({', '.join(f'c{n}' for n in range(_MOST_COLUMNS))})")
        page = bytearray(db.serialize()[:PAGE_BYTES])
    page[_PAGE_COUNT] = bytes(4)
    return bytes(page)


def _decoded(text: bytes) -> str | _Garbled:
    try:
        return text.decode() if b"\0\0" not in text else _Garbled()
    except UnicodeDecodeError:
        return _Garbled()


def _recognised(row: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]] | None:
    """By its shape. An older format's rows lack the last two columns."""
    match row:
        case (str(), int() | float(), int(), int(), int() | float(), str(), str(), *_):
            return "revisions", (*row[:9], row[9] or 0)
        case (str(), int() | float(), int() | float(), int(), str() | None, int() | float(), *_):
            return "labels", (*row[:6], row[6] or 0, row[7])
        case (str(), None, None, *_):
            return "erased", row[:1]
        case (bytes(), None, None, *_):
            return "term_secret", row[:1]
    return None
