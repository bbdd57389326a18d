import os
import sqlite3
from contextlib import closing

import pytest

from streams.archive.archive import Archive
from streams.archive.archive_file import (
    UNREADABLE,
    ArchiveDamagedError,
    ArchiveReplacedError,
    journal_in,
    known_damage,
)
from streams.archive.archived_notes import ArchivedNotes
from streams.archive.rebuild import rebuild_archive
from streams.kafka.topics import Partition
from tests.streams.archive.test_archive import label, referral, store

PAGE, CASES = 4096, 600
REFERRALS = Partition("referrals", 0)


@pytest.fixture
def file(tmp_path):
    with closing(Archive(tmp_path)) as archive:
        notes = [referral(1, f"zebra {n} " + "cough " * 30, str(n)) for n in range(CASES)]
        store(archive, notes + [label(2, "x", str(n)) for n in range(CASES)], now=10)
        archive.store([], [], 10, {REFERRALS: CASES})
        archive.erase(["erased"])
    return tmp_path / "cases.sqlite"


def spoil(file, at, size=PAGE):
    with file.open("r+b") as opened:
        opened.seek(at)
        opened.write(b"\xff" * size)


def key_of_a_word(home):
    notes = ArchivedNotes(home)
    notes.look_up(["1"], [1])
    return notes.key_of("cough")


@pytest.mark.parametrize("damage", ["a page", "a few letters"])
def test_damage_is_named_and_a_rebuild_loses_only_what_it_touched(file, damage):
    home, at, key = file.parent, file.read_bytes().index(b"zebra 300 "), key_of_a_word(file.parent)
    spoil(file, *((at // PAGE * PAGE, PAGE) if damage == "a page" else (at + 6, 3)))
    with closing(Archive(home)) as archive:
        with pytest.raises(ArchiveDamagedError, match=r"cases\.sqlite") as raised:
            archive.check()
        assert "zebra" not in str(raised.value)
        assert known_damage(home)
        salvage = rebuild_archive(home)
        with pytest.raises(ArchiveReplacedError):
            archive.check()
    assert CASES - 20 < salvage.revisions < CASES
    assert (known_damage(home), key_of_a_word(home)) == (None, key)
    assert [each.name for each in home.rglob("*cases*")] == [file.name]
    assert file.stat().st_mode & 0o077 == 0
    with closing(Archive(home)) as archive:
        store(archive, [referral(1, "a", "erased"), label(2, "x", "erased")], now=10)
        assert len(archive.cases_since(0)) == salvage.revisions
        assert archive.missed({REFERRALS: CASES}) == {REFERRALS: 0}


def test_a_file_that_gives_nothing_is_kept_until_an_erasure(file):
    spoil(file, 0)
    with pytest.raises(ArchiveDamagedError):
        Archive(file.parent)
    assert b"zebra" in rebuild_archive(file.parent).unreadable.read_bytes()
    with closing(Archive(file.parent)) as archive:
        archive.erase(["1"])
    assert not (file.parent / UNREADABLE).exists()


def test_an_erased_note_is_overwritten_in_the_journal_too(file):
    held = []

    def hold_the_journal():  # as the disk holds a deleted file's blocks
        if journal_in(file.parent).exists() and not held:
            held.append(os.open(journal_in(file.parent), os.O_RDONLY))

    with closing(Archive(file.parent)) as archive:
        archive._db.set_progress_handler(hold_the_journal, 1)
        archive.erase(["300"])
    with os.fdopen(held[0], "rb") as journal:
        assert set(journal.read()) == {0}


def test_an_older_copy_reads_on_from_where_it_ends(file):
    with closing(Archive(file.parent)) as archive:
        assert archive.missed({REFERRALS: CASES}) == {}
        assert archive.missed({REFERRALS: CASES + 50}) == {REFERRALS: CASES}


def test_an_earlier_releases_archive_is_taken_to_be_up_to_date(file, tmp_path):
    with closing(sqlite3.connect(file)) as db:
        db.executescript("DROP TABLE positions; PRAGMA user_version = 3")
    with closing(Archive(tmp_path)) as archive:
        assert archive.missed({REFERRALS: 900}) == {}
        assert archive.missed({REFERRALS: 950}) == {REFERRALS: 900}


def test_a_backup_that_is_copied_over_the_open_file_is_noticed(file):
    backup = file.read_bytes()
    with closing(Archive(file.parent)) as archive:
        archive.store([], [], 10, {REFERRALS: CASES + 1})
        file.write_bytes(backup)
        with pytest.raises(ArchiveReplacedError):
            archive.store([], [], 10, {REFERRALS: CASES + 2})


def test_what_a_killed_rebuild_leaves_does_not_harm_the_archive(file):
    (file.parent / UNREADABLE).hardlink_to(file)
    with closing(Archive(file.parent)) as archive:
        archive.erase(["1"])
    with closing(Archive(file.parent)) as archive:
        assert len(archive.cases_since(0)) == CASES - 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_a_rebuild_under_sudo_leaves_the_file_with_its_owner(file):
    os.chown(file, 12345, 12345)
    rebuild_archive(file.parent)
    assert file.stat().st_uid == 12345
