"""The archive as the monitor and the commands read it. Only the retraining worker fills it."""

import json
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from more_itertools import unique_everseen

from classifier.cases import Note
from streams.archive.archive_file import FILE_NAME, connect, has_archive
from streams.monitoring.notes.notes import Notes, keys_under
from streams.ordering import SAME_RECORD_SECONDS

_IS_READABLE = "text != '' AND NOT is_unread"
_REVISIONS_OF_MANY = f"""
SELECT referral_id, revised_at, text, attributes FROM revisions
WHERE referral_id IN (SELECT value FROM json_each(?)) AND {_IS_READABLE}
ORDER BY referral_id, revised_at, record_offset
"""
_LEADING_UP_TO = f"""
SELECT referral_id, text FROM revisions WHERE received_at <= ? AND {_IS_READABLE}
ORDER BY received_at DESC
"""

log = logging.getLogger(__name__)


class ArchivedNotes(Notes):
    """It opens the file for each question, as it may come or be restored at any time.

    One that cannot be read has no notes, so that the monitor goes on without them.
    """

    def __init__(self, home: Path) -> None:
        super().__init__()
        self._home, self._is_failing = home, False

    def look_up(
        self, referral_ids: Sequence[str], revised_at: Sequence[float]
    ) -> list[Note | None]:
        revisions: dict[str, list[Any]] = {}
        for row in self._rows(_REVISIONS_OF_MANY, json.dumps(referral_ids)):
            revisions.setdefault(row[0], []).append(row)

        def as_it_stood(own: list[Any], at: float) -> Note:
            known = (row for row in own[:0:-1] if row[1] < at + SAME_RECORD_SECONDS)
            _, _, text, attributes = next(known, own[0]) if own[1:] else own[0]
            return Note(text, json.loads(attributes))

        pairs = zip(map(revisions.get, referral_ids), revised_at, strict=True)
        return [as_it_stood(own, at) if own else None for own, at in pairs]

    def leading_up_to(self, place: float, count: int) -> Iterator[str]:
        rows = unique_everseen(self._rows(_LEADING_UP_TO, place), key=lambda row: row[0])
        return (text for _, text in islice(rows, count))

    def _rows(self, query: str, *parameters: object) -> Iterator[Any]:
        try:
            if not has_archive(self._home):
                return
            with closing(connect(self._home, "ro")) as archive:
                self.key_of = keys_under(archive.execute("SELECT * FROM term_secret").fetchone()[0])
                yield from archive.execute(query, parameters)
            self._is_failing = False
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            if not self._is_failing:
                log.warning("%s cannot be read for its notes (%s)", FILE_NAME, type(error).__name__)
            self._is_failing = True
