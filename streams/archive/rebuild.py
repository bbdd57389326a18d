"""Makes a sound archive from what can still be read. The worker then adds what Kafka has."""

import sqlite3
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from streams.archive.archive import Archive
from streams.archive.archive_file import (
    FILE_NAME,
    ArchiveDamagedError,
    archive_lock,
    forget_damage,
    journal_in,
    naming_faults,
)
from streams.archive.leftovers import DAMAGED_COPY, DRAFT, shred, shred_damaged_copy, shred_draft
from streams.archive.salvage import rows_in
from streams.home.files import put_in_place


class Salvage(NamedTuple):
    revisions: int
    labels: int
    has_term_key: bool
    damaged_copy: Path


def rebuild_archive(home: Path) -> Salvage | None:
    """None if it was sound. Either way, the worker reads Kafka again from the beginning."""
    with suppress(ArchiveDamagedError), closing(Archive(home)) as archive:
        archive.check()
        archive.forget_positions()
        return None
    old, draft = home / FILE_NAME, home / DRAFT / FILE_NAME
    with archive_lock(home):
        shred_draft(home)
        Archive(draft.parent).close()
        with naming_faults(draft.parent), closing(sqlite3.connect(draft)) as new, new:
            new.execute("PRAGMA journal_mode = OFF")  # a draft that is cut short is thrown away
            kept = _copy_rows(old, new, draft.with_name("pages"))
        shred_damaged_copy(home)
        (home / DAMAGED_COPY).hardlink_to(old)
        (home / DAMAGED_COPY).touch()  # its days count from now
        shred(journal_in(home))  # or SQLite would apply it to the new file
        put_in_place(draft, old)
        shred_draft(home)
        forget_damage(home)
    return Salvage(
        kept["revisions"], kept["labels"], bool(kept["term_secret"]), home / DAMAGED_COPY
    )


def _copy_rows(old: Path, new: sqlite3.Connection, scratch: Path) -> Counter[str]:
    kept = Counter[str]()
    for table, row in rows_in(old, scratch):
        insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})"
        with suppress(sqlite3.ProgrammingError):  # a garbled column
            kept[table] += new.execute(insert, row).rowcount
    kept["revisions"] -= new.execute(
        "DELETE FROM revisions WHERE NOT json_valid(attributes)"
    ).rowcount
    if kept["term_secret"]:
        new.execute("DELETE FROM term_secret WHERE rowid = 1")  # the new file's own
    return kept
