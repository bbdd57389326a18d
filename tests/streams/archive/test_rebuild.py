import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from streams.archive.archive import Archive
from streams.archive.archive_file import (
    ArchiveDamagedError,
    ArchiveReplacedError,
    journal_in,
    known_damage,
)
from streams.archive.archived_notes import ArchivedNotes
from streams.archive.leftovers import DAMAGED_COPY, expire_damaged_copy
from streams.archive.rebuild import rebuild_archive
from streams.kafka.topics import Partition
from streams.registry.announced import OtherSiteError
from tests.streams.archive.test_archive import label, referral, store

PAGE, CASES = 4096, 600
REFERRALS = Partition("test.referrals", 0)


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
    assert {each.name for each in home.rglob("*cases*")} == {file.name, DAMAGED_COPY}
    assert file.stat().st_mode & 0o077 == 0
    with closing(Archive(home)) as archive:
        store(archive, [referral(1, "a", "erased"), label(2, "x", "erased")], now=10)
        assert len(archive.cases_since(0)) == salvage.revisions
        assert archive.missed({REFERRALS: CASES}, "test") == {REFERRALS: 0}


@pytest.mark.parametrize("page", [0, 1, 2], ids=["header", "root of notes", "root of labels"])
def test_a_page_that_leads_to_all_the_others_loses_no_case(file, page):
    with closing(Archive(file.parent)) as archive:
        cases = archive.cases_since(0)
        roots = archive._db.execute("SELECT rootpage FROM sqlite_schema WHERE type = 'table'")
        page = [1, *(number for (number,) in roots)][page]
    spoil(file, (page - 1) * PAGE)
    assert rebuild_archive(file.parent)[:3] == (CASES, CASES, True)
    with closing(Archive(file.parent)) as archive:
        assert archive.cases_since(0) == cases


def test_the_first_releases_rows_are_recovered_too(tmp_path):
    stored = Path(__file__).parents[2] / "stored" / "0.1" / "home"
    homes = [shutil.copytree(stored, tmp_path / name) for name in ("sound", "damaged")]
    spoil(homes[1] / "cases.sqlite", 0, size=16)
    assert rebuild_archive(homes[1]).revisions
    with closing(Archive(homes[0])) as sound, closing(Archive(homes[1])) as rebuilt:
        assert rebuilt.cases_since(0) == sound.cases_since(0)


@pytest.mark.parametrize("ending", ["an erasure", "age"])
def test_the_damaged_file_outlasts_old_erasures_and_not_new_ones(file, ending):
    spoil(file, 0)
    copy = rebuild_archive(file.parent).damaged_copy
    with closing(Archive(file.parent)) as archive:
        archive.erase(["long gone"])
        expire_damaged_copy(file.parent, time.time() - 100)
        assert b"zebra" in copy.read_bytes()
        if ending == "age":
            expire_damaged_copy(file.parent, time.time() + 100)
        else:
            archive.erase(["300"])
    assert not copy.exists()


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
        assert archive.missed({REFERRALS: CASES}, "test") == {}
        assert archive.missed({REFERRALS: CASES + 50}, "test") == {REFERRALS: CASES}


def test_an_earlier_releases_archive_may_be_a_backup_so_it_reads_everything_again(file, tmp_path):
    with closing(sqlite3.connect(file)) as db:
        db.executescript("DROP TABLE positions; PRAGMA user_version = 3")
    with closing(Archive(tmp_path)) as archive:
        assert archive.missed({REFERRALS: 900}, "test") == {REFERRALS: 0}


def test_another_sites_archive_is_refused(file):
    with closing(Archive(file.parent)) as archive, pytest.raises(OtherSiteError, match="test"):
        archive.missed({}, "another")


def test_a_backup_that_is_copied_over_the_open_file_is_noticed(file):
    backup = file.read_bytes()
    with closing(Archive(file.parent)) as archive:
        archive.store([], [], 10, {REFERRALS: CASES + 1})
        file.write_bytes(backup)
        with pytest.raises(ArchiveReplacedError):
            archive.store([], [], 10, {REFERRALS: CASES + 2})


def test_what_a_killed_rebuild_leaves_does_not_harm_the_archive(file):
    (file.parent / DAMAGED_COPY).hardlink_to(file)
    with closing(Archive(file.parent)) as archive:
        archive.erase(["1"])
    with closing(Archive(file.parent)) as archive:
        assert len(archive.cases_since(0)) == CASES - 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_a_rebuild_under_sudo_leaves_the_file_with_its_owner(file):
    os.chown(file, 12345, 12345)
    spoil(file, 0)
    rebuild_archive(file.parent)
    assert file.stat().st_uid == 12345
