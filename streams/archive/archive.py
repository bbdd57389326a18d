"""Referrals and their labels: the only place outside Kafka where patient text rests."""

import json
import math
import sqlite3
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from schemas import InputError, Label
from streams.archive.archive_file import FILE_NAME, ArchiveFile, ArchiveReplacedError
from streams.archive.cases import ArchivedCase, cases_of
from streams.archive.leftovers import damaged_copy_has, shred_damaged_copy
from streams.intake.revisions import Revision
from streams.kafka.topics import Partition, Record
from streams.ordering import erased_mark
from streams.registry.announced import OtherSiteError

ARCHIVE_FORMAT = 4
PAIRED_TO_COUNT = 20_000  # the latest, and more than a job uses. Older ones are taken on trust.

_CASE_TABLES = ("revisions", "labels")
_FIRST_TABLES = """
CREATE TABLE IF NOT EXISTS revisions (
    referral_id TEXT, revised_at REAL, record_offset INTEGER, cancelled INTEGER NOT NULL,
    received_at REAL NOT NULL, text TEXT NOT NULL, attributes TEXT NOT NULL,
    stored_at REAL NOT NULL,
    PRIMARY KEY (referral_id, revised_at, record_offset)
);
CREATE INDEX IF NOT EXISTS revisions_by_receipt ON revisions (received_at);
CREATE INDEX IF NOT EXISTS revisions_by_age ON revisions (stored_at);
CREATE TABLE IF NOT EXISTS labels (
    referral_id TEXT, labelled_at REAL, recorded_at REAL, record_offset INTEGER, label TEXT,
    stored_at REAL NOT NULL,
    PRIMARY KEY (referral_id, labelled_at, recorded_at, record_offset)
);
CREATE INDEX IF NOT EXISTS labels_by_age ON labels (stored_at);
CREATE TABLE IF NOT EXISTS erased (mark TEXT PRIMARY KEY);
"""
# What takes an archive from each format to the next. A new one starts at 0.
_MIGRATIONS = (
    _FIRST_TABLES,
    """
    ALTER TABLE revisions ADD COLUMN written_at REAL;
    ALTER TABLE revisions ADD COLUMN is_unread INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE labels ADD COLUMN is_acuity INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE labels ADD COLUMN corrects REAL;
    """,
    # The key of the hashes by which the monitor knows terms. Without it, Redis gives no word away.
    "CREATE TABLE term_secret AS SELECT randomblob(32) AS secret",
    # How far it has read each partition. An older one may be a backup, so it reads all again.
    "CREATE TABLE positions (topic TEXT, number INT, next INT, PRIMARY KEY (topic, number))",
)
_REVISIONS_OF = """
SELECT revised_at, cancelled, received_at, text, attributes, written_at, is_unread
FROM revisions WHERE referral_id = ? ORDER BY revised_at, record_offset
"""
_HAS_LABEL = "EXISTS (SELECT 1 FROM labels WHERE referral_id = revisions.referral_id)"
_LABELLED_BETWEEN = f"""
SELECT DISTINCT referral_id FROM revisions WHERE received_at >= ? AND received_at < ?
AND {_HAS_LABEL} ORDER BY received_at DESC LIMIT ?
"""
_FIRST_AWAITED = f"""
SELECT min(received) FROM (
    SELECT min(received_at) AS received FROM revisions
    WHERE referral_id IN (SELECT referral_id FROM revisions WHERE received_at >= ?1)
    AND NOT {_HAS_LABEL} GROUP BY referral_id
    HAVING received >= ?1 AND min(min(revised_at, stored_at)) > ?2 AND NOT max(cancelled)
)
"""
_LATEST_LABEL_TIMES = """
SELECT (SELECT min(revised_at) FROM revisions WHERE referral_id = labels.referral_id)
AS predicted_at, recorded_at
FROM labels WHERE predicted_at IS NOT NULL ORDER BY labelled_at DESC LIMIT 5000
"""
_LABELS_OF = """
SELECT labelled_at, recorded_at, label, is_acuity, corrects FROM labels WHERE referral_id = ?
ORDER BY labelled_at, recorded_at, record_offset
"""


def refuse_newer(db: sqlite3.Connection, home: Path) -> None:
    if db.execute("PRAGMA user_version").fetchone()[0] > ARCHIVE_FORMAT:
        raise InputError(f"a newer Triagewatch wrote {home / FILE_NAME}; upgrade this one")


def require_own_archive(db: sqlite3.Connection, prefix: str, home: Path) -> None:
    if not db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'positions'").fetchall():
        return
    for (topic,) in db.execute("SELECT topic FROM positions").fetchall():
        if (own := topic.rpartition(".")[0]) != prefix:
            raise OtherSiteError(
                f"{home / FILE_NAME} has the cases of the prefix {own}, and not of {prefix}; put "
                "back this site's own, or if the site has moved run `triagewatch restore`"
            )


class Archive:
    """Keeps every revision and label, so that the order of their arrival changes nothing."""

    def __init__(self, home: Path) -> None:
        self._file = ArchiveFile(home)
        self._db, self.check = self._file.db, self._file.check
        self._read_to: dict[Partition, int] = {}
        self._counted: tuple[object, int] = (None, 0)
        try:
            if self._value("PRAGMA user_version") != ARCHIVE_FORMAT:
                self._migrate()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def store(
        self,
        revisions: Iterable[Revision],
        labels: Iterable[tuple[Label, Record]],
        now: float | None,
        read_to: Mapping[Partition, int] = {},
    ) -> None:
        """Storing one again changes nothing. With no `now`, its age counts from its record."""
        with self._file.writing():
            self.require_unchanged()
            for revision in revisions:
                if not self._is_erased(revision.referral.referral_id):
                    self._store_revision(revision, now or revision.address.time)
            for label, record in labels:
                if not self._is_erased(label.referral_id):
                    self._store_label(label, record, now or record.time)
            self._note_positions(read_to)
        self._read_to |= read_to

    def require_unchanged(self) -> None:
        """A backup that is copied over the open file shows only in how far it has read."""
        if not self._read_to.items() <= self._positions().items():
            raise ArchiveReplacedError(f"{self._file.path} was replaced")

    def missed(self, committed: Mapping[Partition, int], prefix: str) -> dict[Partition, int]:
        """Where to read on from, in each partition of which it lacks what the worker has read."""
        with self._file.writing() as db:  # which also clears a journal that a crash has left
            require_own_archive(db, prefix, self._file.home)
        own = self._read_to = self._positions()
        return {p: own.get(p, 0) for p, offset in committed.items() if own.get(p, 0) < offset}

    def forget_positions(self) -> None:
        with self._file.writing() as db:
            db.execute("DELETE FROM positions")

    def forget(self, stored_before: float) -> None:
        deletions = [f"DELETE FROM {table} WHERE stored_at < ?" for table in _CASE_TABLES]
        with self._file.writing() as db:
            deleted = sum(db.execute(each, [stored_before]).rowcount for each in deletions)
        if deleted:
            self._file.rewrite()

    def erase(self, referral_ids: Collection[str]) -> int:
        """Overwrite them, and turn them away from now on. Return how many were here."""
        found = 0
        with self._file.writing() as db:
            for id_ in referral_ids:
                db.execute("INSERT OR IGNORE INTO erased VALUES (?)", [erased_mark(id_)])
                deletions = [f"DELETE FROM {table} WHERE referral_id = ?" for table in _CASE_TABLES]
                found += sum(db.execute(each, [id_]).rowcount for each in deletions) > 0
        self._file.rewrite()
        if damaged_copy_has(self._file.home, referral_ids):
            shred_damaged_copy(self._file.home)
        return found

    def cases_since(
        self, onset: float, before: float | None = None, latest: int = -1
    ) -> list[ArchivedCase]:
        end = math.inf if before is None else before
        cases = self._cases(_LABELLED_BETWEEN, onset, end, latest)
        # Not those that were merely amended then.
        return [case for case in cases if onset <= case.received_at < end]

    def cases_before(self, onset: float, latest: int) -> list[ArchivedCase]:
        cases = self._cases(_LABELLED_BETWEEN, -math.inf, onset, latest)
        return [case for case in cases if case.received_at < onset]

    def cases_labelled_since(self, stored_at: float, latest: int) -> list[ArchivedCase]:
        query = "SELECT referral_id FROM labels GROUP BY 1 HAVING min(stored_at) > ? "
        return self._cases(query + "ORDER BY min(stored_at) DESC LIMIT ?", stored_at, latest)

    def count_cases(self, onset: float, before: float | None) -> int:
        """Those that can be used. Only pairing tells, so it is done again only after a change."""
        asked = onset, before, self._db.total_changes, self._value("PRAGMA data_version")
        if asked != self._counted[0]:
            end = math.inf if before is None else before
            labelled = self._value(f"SELECT count(*) FROM ({_LABELLED_BETWEEN})", onset, end, -1)
            usable = len(self.cases_since(onset, before, PAIRED_TO_COUNT))
            self._counted = asked, usable + max(0, labelled - PAIRED_TO_COUNT)
        return self._counted[1]

    def labels_stored_since(self, stored_at: float) -> int:
        return int(self._value("SELECT count(*) FROM labels WHERE stored_at > ?", stored_at))

    def first_awaited(self, onset: float, recorded_after: float) -> float | None:
        """When the earliest referral was received that has no label and may still get one."""
        received_at: float | None = self._value(_FIRST_AWAITED, onset, recorded_after)
        return received_at

    def latest_label_times(self) -> NDArray[np.float64]:
        """Two rows: when the referrals were recorded, and when their labels were."""
        with self._file.reading() as db:
            return np.array(db.execute(_LATEST_LABEL_TIMES).fetchall(), float).reshape(-1, 2).T

    def _migrate(self) -> None:
        with self._file.writing() as db:  # another process may be opening it too
            refuse_newer(db, self._file.home)
            for script in _MIGRATIONS[self._value("PRAGMA user_version") :]:
                for statement in script.split(";"):
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {ARCHIVE_FORMAT}")

    def _positions(self) -> dict[Partition, int]:
        with self._file.reading() as db:
            return {Partition(*row[:2]): row[2] for row in db.execute("SELECT * FROM positions")}

    def _note_positions(self, read_to: Mapping[Partition, int]) -> None:
        rows = [(*partition, offset) for partition, offset in read_to.items()]
        self._db.executemany("INSERT OR REPLACE INTO positions VALUES (?, ?, ?)", rows)

    def _is_erased(self, referral_id: str) -> bool:
        found = self._db.execute("SELECT 1 FROM erased WHERE mark = ?", [erased_mark(referral_id)])
        return bool(found.fetchall())

    def _value(self, query: str, *parameters: object) -> Any:
        with self._file.reading() as db:
            return db.execute(query, parameters).fetchone()[0]

    def _cases(self, ids_query: str, *parameters: object) -> list[ArchivedCase]:
        cases: list[ArchivedCase] = []
        with self._file.reading() as db:
            for key in db.execute(ids_query, parameters).fetchall():
                revisions = db.execute(_REVISIONS_OF, key).fetchall()
                cases += cases_of(key[0], revisions, db.execute(_LABELS_OF, key).fetchall())
        return sorted(cases, key=lambda case: case.place)

    def _store_revision(self, revision: Revision, now: float) -> None:
        referral, address = revision.referral, revision.address
        self._db.execute(
            "INSERT OR IGNORE INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                referral.referral_id,
                revision.revised_at,
                address.offset,
                referral.cancelled,
                referral.received_at.timestamp() if referral.received_at else address.time,
                "" if referral.cancelled else referral.text or "",
                json.dumps(referral.attributes or {}),
                now,
                revision.written_at,
                bool(referral.needs_manual_triage),
            ),
        )

    def _store_label(self, label: Label, record: Record, now: float) -> None:
        place = label.referral_id, label.decided_at(record.time), record.time, record.offset
        self._db.execute(
            "INSERT OR IGNORE INTO labels VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (*place, label.label, now, label.is_acuity, label.corrected_time),
        )
