"""Referrals and their labels: the only place outside Kafka where patient text rests."""

import json
import math
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from classifier.cases import Case, Note
from schemas import InputError, Label, Referral
from streams.ordering import revision_to_judge, tie_break
from streams.topics import Record

ARCHIVE_FORMAT = 1
LOCK_TIMEOUT_SECONDS = 60

_TABLES = f"""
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
PRAGMA user_version = {ARCHIVE_FORMAT};
"""
_REVISIONS_BETWEEN = """
SELECT referral_id, revised_at, cancelled, received_at, text, attributes FROM revisions
WHERE referral_id IN (SELECT referral_id FROM revisions WHERE received_at >= ? AND received_at < ?)
ORDER BY referral_id, revised_at, record_offset
"""
_START_OF_LATEST = """
SELECT min(received_at) FROM
(SELECT received_at FROM revisions WHERE received_at < ? ORDER BY received_at DESC LIMIT ?)
"""
_LABELS_OF = """
SELECT labelled_at, label FROM labels WHERE referral_id = ?
ORDER BY labelled_at, recorded_at, record_offset
"""


@dataclass(frozen=True)
class ArchivedCase:
    referral_id: str
    received_at: float
    case: Case

    @property
    def place(self) -> tuple[float, int]:
        """Sorts cases in the order in which the monitor judges them."""
        return self.received_at, tie_break(self.referral_id)


class Archive:
    """Keeps every revision and label, so that the order of their arrival changes nothing."""

    def __init__(self, home: Path) -> None:
        home.mkdir(parents=True, exist_ok=True)
        path = home / "cases.sqlite"
        if not path.exists():
            path.touch(mode=0o600)  # SQLite gives its journal the same permissions
        self._db = sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)
        if self._db.execute("PRAGMA user_version").fetchone()[0] > ARCHIVE_FORMAT:
            raise InputError(f"a newer Triagewatch wrote {path}; upgrade this one")
        self._db.executescript(f"PRAGMA secure_delete = ON; {_TABLES}")

    def close(self) -> None:
        self._db.close()

    def store(self, messages: Iterable[tuple[Referral | Label, Record]], now: float) -> None:
        """Keep messages, each with its record. Storing one again changes nothing."""
        with self._db:
            for message, record in messages:
                if isinstance(message, Referral):
                    self._store_referral(message, record, now)
                else:
                    self._store_label(message, record, now)

    def forget(self, stored_before: float) -> None:
        with self._db:
            for table in ("revisions", "labels"):
                self._db.execute(f"DELETE FROM {table} WHERE stored_at < ?", [stored_before])

    def cases_since(self, onset: float) -> list[ArchivedCase]:
        return self._cases(onset, math.inf)

    def cases_before(self, onset: float, referrals: int) -> list[ArchivedCase]:
        """The cases among about that many referrals."""
        start = self._db.execute(_START_OF_LATEST, [onset, referrals]).fetchone()[0]
        return [] if start is None else self._cases(start, onset)

    def _cases(self, start: float, end: float) -> list[ArchivedCase]:
        """The labelled referrals received in that time, each as the clinician saw it."""
        cases = []
        rows = self._db.execute(_REVISIONS_BETWEEN, [start, end]).fetchall()
        for referral_id, group in groupby(rows, key=itemgetter(0)):
            _, revised, cancelled, received, texts, attributes = zip(*group, strict=True)
            labels = self._db.execute(_LABELS_OF, [referral_id]).fetchall()
            if cancelled[-1] or not labels or labels[-1][1] is None:
                continue
            live = [row for row, is_cancelled in enumerate(cancelled) if not is_cancelled]
            first_labelled_at = next(at for at, label in labels if label is not None)
            by_time = {revised[row]: row for row in live}  # the last of each millisecond
            row = by_time[revision_to_judge(by_time, first_labelled_at)]
            received_at = min(received[r] for r in live)
            if start <= received_at < end and texts[row].strip():
                note = Note(texts[row], json.loads(attributes[row]))
                cases.append(ArchivedCase(referral_id, received_at, Case(note, labels[-1][1])))
        return sorted(cases, key=lambda case: case.place)

    def _store_referral(self, referral: Referral, record: Record, now: float) -> None:
        self._db.execute(
            "INSERT OR IGNORE INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                referral.referral_id,
                record.time,
                record.offset,
                referral.cancelled,
                referral.received_at.timestamp() if referral.received_at else record.time,
                "" if referral.cancelled else referral.text or "",
                json.dumps(referral.attributes or {}),
                now,
            ),
        )

    def _store_label(self, label: Label, record: Record, now: float) -> None:
        decided_at = label.decided_at(record.time)
        self._db.execute(
            "INSERT OR IGNORE INTO labels VALUES (?, ?, ?, ?, ?, ?)",
            (label.referral_id, decided_at, record.time, record.offset, label.label, now),
        )
