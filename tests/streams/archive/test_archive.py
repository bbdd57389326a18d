import sqlite3
from pathlib import Path

import pytest

from schemas import InputError, Label, Referral, time_at
from streams.archive.archive import Archive
from streams.intake.history import Address
from streams.intake.revisions import Revision
from streams.kafka.topics import Record
from streams.times import DAY


def referral(at, text="note", referral_id="1", offset=0, **fields):
    return Revision(
        Referral(referral_id=referral_id, text=text, **fields), Address(at, offset, 0), at
    )


def label(at, value, referral_id="1"):
    return Label(referral_id=referral_id, label=value), Record("", 0, 0, at, b"")


def store(archive, messages, now):
    labels = [each for each in messages if not isinstance(each, Revision)]
    archive.store([each for each in messages if isinstance(each, Revision)], labels, now)


@pytest.fixture
def archive(tmp_path):
    archive = Archive(tmp_path)
    yield archive
    archive.close()


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([referral(1, "a"), referral(2, "b"), label(3, "x"), referral(4, "c")], [("b", "x")]),
        ([label(1, "x"), referral(2, "a"), referral(3, "b")], [("a", "x")]),
        ([referral(1, "a"), label(2, "x"), referral(3, "b"), label(4, "y")], [("a", "y")]),
        ([referral(1), label(2, "x"), label(3, None)], []),
        ([referral(1), label(2, "x"), referral(3, cancelled=True)], []),
        ([referral(1, cancelled=True), referral(2, "a"), label(3, "x")], [("a", "x")]),
        ([referral(1, " "), label(2, "x")], []),
        ([referral(1, "a"), referral(1, "b", offset=1), label(2, "x")], [("b", "x")]),
        ([referral(1)], []),
        ([referral(1, ""), label(2, "x"), referral(2, "a"), referral(3, "b")], [("a", "x")]),
        ([referral(1, "a"), referral(2, "b", needs_manual_triage="a scan"), label(3, "x")], []),
    ],
)
def test_a_case_is_the_note_as_triaged_with_its_latest_label(archive, messages, expected, order):
    store(archive, messages[::order] * 2, now=10)
    assert [(a.case.note.text, a.case.label) for a in archive.cases_since(0)] == expected
    assert archive.count_cases(0, None) == len(expected)


MONTH = 30 * DAY


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (
            [referral(1, "a"), label(2, "x"), referral(MONTH, "b"), label(MONTH + 1, "y")],
            [("a", "x"), ("b", "y")],
        ),
        ([referral(1, "a"), referral(MONTH, "b"), label(MONTH + 1, "y")], [("b", "y")]),
        ([referral(1, "a"), label(2, "x"), referral(MONTH, "b")], [("a", "x")]),
        ([label(2, "x"), referral(MONTH, "b")], []),  # the first note has passed its retention
        ([referral(1, "a"), label(2, "x"), referral(DAY, "b"), label(DAY + 1, "y")], []),
        ([referral(1, "a"), label(2, "x"), referral(DAY, "a"), label(DAY + 1, "y")], [("a", "y")]),
        ([referral(1, "a"), label(2, "x"), referral(MONTH, cancelled=True)], []),
    ],
)
def test_an_id_that_is_used_again_makes_no_mixed_case(archive, messages, expected, order):
    store(archive, messages[::order], now=10)
    assert [(a.case.note.text, a.case.label) for a in archive.cases_since(0)] == expected


def test_a_case_is_received_no_later_than_it_was_sent(archive):
    store(archive, [referral(1, received_at=time_at(900 * MONTH)), label(2, "x")], now=10)
    assert [case.received_at for case in archive.cases_since(0)] == [1]


def test_cases_are_divided_at_the_onset_by_when_they_were_received(archive):
    for id_, received in (("c", 300), ("a", 100), ("b", 200)):
        store(archive, [referral(400, "note", id_, received_at=time_at(received))], now=10)
        store(archive, [label(401, "x", id_)], now=10)
    assert [case.referral_id for case in archive.cases_since(200)] == ["b", "c"]
    assert [case.referral_id for case in archive.cases_before(300, latest=1)] == ["b"]


def test_what_has_passed_its_retention_leaves_the_file(archive, tmp_path):
    store(archive, [referral(1, "zebra-marker"), label(2, "x")], now=10)
    assert b"zebra-marker" in (tmp_path / "cases.sqlite").read_bytes()
    archive.forget(stored_before=11)
    assert b"zebra-marker" not in (tmp_path / "cases.sqlite").read_bytes()


def test_only_its_owner_can_read_the_archive(archive, tmp_path):
    assert (tmp_path / "cases.sqlite").stat().st_mode & 0o077 == 0


def test_an_archive_from_a_newer_release_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "cases.sqlite").execute(
        "PRAGMA user_version = 99"
    ).connection.close()
    with pytest.raises(InputError, match="newer"):
        Archive(tmp_path)


def test_an_erased_case_leaves_the_file_and_cannot_be_stored_again(archive, tmp_path):
    others = [referral(1, "cough " * 20, f"other-{number}") for number in range(500)]
    case = [referral(1, "zebra-marker", "id-marker"), label(2, "x", "id-marker")]
    store(archive, [*case, *others], now=10)
    assert archive.erase(["id-marker", "never seen"]) == 1
    store(archive, case, now=11)
    assert b"marker" not in (tmp_path / "cases.sqlite").read_bytes()


def test_a_copy_that_others_can_read_is_closed_to_them(archive, tmp_path):
    (tmp_path / "cases.sqlite").chmod(0o644)
    Archive(tmp_path).close()
    assert (tmp_path / "cases.sqlite").stat().st_mode & 0o077 == 0


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="it reads the open files in /proc")
def test_rewriting_copies_no_text_out_of_the_home_folder(archive, tmp_path):
    store(archive, [referral(1, "cough " * 2000, str(number)) for number in range(500)], now=10)

    def unnamed_files():
        opened = (link.resolve() for link in Path("/proc/self/fd").iterdir())
        return {path for path in opened if path.name.endswith("(deleted)")}

    before, during = unnamed_files(), set()
    archive._db.set_progress_handler(lambda: during.update(unnamed_files()), 10)
    archive.erase(["1"])
    assert {path.parent for path in during - before} == {tmp_path.resolve()}
