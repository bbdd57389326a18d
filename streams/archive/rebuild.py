"""Makes a new archive from what can still be read. The worker then adds what Kafka has."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from streams.archive.archive import Archive, refuse_newer
from streams.archive.archive_file import (
    DRAFT,
    FILE_NAME,
    UNREADABLE,
    archive_lock,
    connect,
    forget_damage,
    journal_in,
    naming_faults,
    shred,
    shred_draft,
    shred_unreadable,
)
from streams.home_files import put_in_place

# With each failed try it skips a little further, which takes it past any row that a file can hold.
MAX_TRIES_IN_A_ROW, TRIES_A_DOUBLING = 3000, 100
_FAULTS = (sqlite3.DatabaseError, UnicodeDecodeError)


class Salvage(NamedTuple):
    revisions: int
    labels: int
    has_term_key: bool
    unreadable: Path | None  # where a file that gave nothing has been put


def rebuild_archive(home: Path) -> Salvage:
    old, draft = home / FILE_NAME, home / DRAFT / FILE_NAME
    home.mkdir(parents=True, exist_ok=True)
    with archive_lock(home):
        shred_draft(home)
        Archive(draft.parent).close()
        with naming_faults(draft.parent), closing(sqlite3.connect(draft)) as new, new:
            new.execute("PRAGMA journal_mode = OFF")  # a draft that is cut short is thrown away
            kept = _copy_tables(home, new) if old.exists() else {}
        revisions, labels = kept.get("revisions", 0), kept.get("labels", 0)
        had_one = old.exists()
        if had_one:
            shred_unreadable(home)
            (home / UNREADABLE).hardlink_to(old)
        shred(journal_in(home))  # or SQLite would apply it to the new file
        put_in_place(draft, old)
        old.chmod(0o600)
        if revisions:
            shred_unreadable(home)
        shred_draft(home)
        forget_damage(home)
    unreadable = home / UNREADABLE if had_one and not revisions else None
    return Salvage(revisions, labels, bool(kept.get("term_secret")), unreadable)


def _copy_tables(home: Path, new: sqlite3.Connection) -> dict[str, int]:
    """Not how far it had read, so that the worker reads everything again."""
    kept: dict[str, int] = {}
    with closing(connect(home, "rw")) as old:
        with suppress(*_FAULTS):
            old.execute("PRAGMA writable_schema = ON")  # which also opens a file that is too short
            refuse_newer(old, home)
        for table in ("term_secret", "erased", "revisions", "labels"):
            kept[table] = 0
            for row in _readable_rows(old, table):
                columns, marks = ", ".join(row), ", ".join("?" * len(row))
                insert = f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({marks})"
                kept[table] += new.execute(insert, [*row.values()]).rowcount
    if kept["term_secret"]:
        new.execute("DELETE FROM term_secret WHERE rowid = 1")  # the new file's own
    return kept


def _readable_rows(db: sqlite3.Connection, table: str) -> Iterator[dict[str, Any]]:
    """One at a time, because Python reads a row ahead and would lose the last good one."""
    query = f"SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
    start, tries = 0, 0
    while tries < MAX_TRIES_IN_A_ROW:
        try:
            cursor = db.execute(query, [start])
            found = cursor.fetchone()
        except _FAULTS:
            start, tries = start + 2 ** (tries // TRIES_A_DOUBLING), tries + 1
            continue
        if found is None:
            return
        start, tries = max(start, found[0]) + 1, 0
        yield {
            name: value for (name, *_), value in zip(cursor.description[1:], found[1:], strict=True)
        }
