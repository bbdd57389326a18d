"""The archive's file: opening it, naming damage to it, and leaving no copy of it behind."""

import json
import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock

from streams.archive.leftovers import shred, shred_draft
from streams.errors import StartAgainError
from streams.home.files import UnusableFileError, lock_at, revision_of

FILE_NAME = "cases.sqlite"
LOCK_TIMEOUT_SECONDS = 60

_DAMAGE_NOTE = "archive-damaged"  # its being there tells `status`, which cannot read every page
_NOT_DAMAGE = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_IOERR,
)


class ArchiveDamagedError(UnusableFileError):
    def __init__(self, home: Path) -> None:
        super().__init__(
            f"the case archive {home / FILE_NAME} is damaged, so no case is being archived or "
            "erased in it; run `triagewatch archive rebuild`"
        )


class ArchiveReplacedError(StartAgainError):
    """The file in the home folder is no longer the one that was opened."""


def has_archive(home: Path) -> bool:
    return (home / FILE_NAME).exists()


def known_damage(home: Path) -> str | None:
    return str(ArchiveDamagedError(home)) if (home / _DAMAGE_NOTE).exists() else None


def forget_damage(home: Path) -> None:
    (home / _DAMAGE_NOTE).unlink(missing_ok=True)


def archive_lock(home: Path) -> FileLock:
    """Held for every write, and all through a rebuild."""
    return lock_at(home / "archive.lock")


def connect(home: Path, mode: Literal["ro", "rw"]) -> sqlite3.Connection:
    """Only "rw" can undo a write that a crash cut short, without which nothing can be read."""
    address = f"{(home / FILE_NAME).absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(address, timeout=LOCK_TIMEOUT_SECONDS, uri=True)


@contextmanager
def naming_faults(home: Path) -> Iterator[None]:
    """SQLite's own messages name no file, and may quote a note."""
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError, json.JSONDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_FULL or isinstance(error, sqlite3.ProgrammingError):
            raise
        if code in _NOT_DAMAGE:
            raise UnusableFileError(
                f"{home / FILE_NAME} cannot be used ({getattr(error, 'sqlite_errorname', '')}); "
                "check its permissions and the disk"
            ) from None
        with suppress(OSError):
            (home / _DAMAGE_NOTE).touch()
        raise ArchiveDamagedError(home) from None


def check_pages(db: sqlite3.Connection) -> None:
    if db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
        raise sqlite3.DatabaseError
    for query in ("SELECT text, attributes FROM revisions", "SELECT label FROM labels"):
        deque(db.execute(query), maxlen=0)  # that check does not look inside a long note


def journal_in(home: Path) -> Path:
    return Path(f"{(home / FILE_NAME).resolve()}-journal")


class ArchiveFile:
    def __init__(self, home: Path) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.home, self.path, self._lock = home, home / FILE_NAME, archive_lock(home)
        if not self.path.exists():
            self.path.touch(mode=0o600)  # SQLite gives its journal the same permissions
        elif self.path.stat().st_mode & 0o077:  # a copy that was put back without its permissions
            with suppress(PermissionError):  # only the owner may
                self.path.chmod(0o600)
        self._opened = revision_of(self.path)[:1]
        self._damaged: object = None  # its revision then
        with naming_faults(home):
            # A service opens it on one thread, and then works on another.
            self.db = sqlite3.connect(
                self.path, timeout=LOCK_TIMEOUT_SECONDS, check_same_thread=False
            )
            try:
                self.db.execute("PRAGMA secure_delete = ON")
                self.db.execute("PRAGMA journal_mode = PERSIST")  # so that we can overwrite it
            except sqlite3.Error:
                self.db.close()
                raise

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        revision = revision_of(self.path)
        if revision[:1] != self._opened or self._damaged not in (None, revision):
            raise ArchiveReplacedError(f"{self.path} was replaced")
        if self._damaged:
            raise ArchiveDamagedError(self.home)
        try:
            with naming_faults(self.home):
                yield self.db
        except ArchiveDamagedError:
            self._damaged = revision_of(self.path)
            raise

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        with self._journalling() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def rewrite(self) -> None:
        """Deleting misses the stale copies that page splits leave."""
        with self._journalling() as db:
            # VACUUM makes a whole copy, by default in /var/tmp, which is no place for patient text.
            folder = str(self.home.resolve()).replace("'", "''")
            db.execute(f"PRAGMA temp_store_directory = '{folder}'")
            db.execute("VACUUM")
            shred_draft(self.home)

    def check(self) -> None:
        """On a new connection, as this one may remember a page from before it was damaged."""
        with self.reading(), closing(connect(self.home, "rw")) as db:
            check_pages(db)
        forget_damage(self.home)

    @contextmanager
    def _journalling(self) -> Iterator[sqlite3.Connection]:
        """The journal has each changed page as it was before, and so what has been erased."""
        with self._lock, self.reading() as db:
            try:
                yield db
            finally:
                with db:
                    db.execute("BEGIN IMMEDIATE")  # which first undoes any write that was cut short
                    shred(journal_in(self.home))
