"""No edit to the audit log passes, and a restore undoes no decision."""

import json
import shutil
from pathlib import Path

import pytest

from streams.home.files import UnusableFileError
from streams.registry.announced import OtherSiteError, own_steps
from streams.registry.audit_file import SEAL, Seal
from streams.registry.author import Author
from streams.registry.recovery import recover_audit_log
from streams.registry.registry import Registry

LEAD = Author("the lead", "a reason")
FIRST_RELEASE = Path(__file__).parents[2] / "stored" / "0.1" / "home"
EDITS = {
    "the last line cut": lambda lines: lines[:-1],
    "two lines cut": lambda lines: lines[:-2],
    "half a line cut": lambda lines: [*lines[:-1], lines[-1][:40]],
    "all cut": lambda lines: [],
    "the first line removed": lambda lines: lines[1:],
    "a line removed": lambda lines: lines[:3] + lines[4:],
    "two lines swapped": lambda lines: [*lines[:3], lines[4], lines[3], *lines[5:]],
    "a line repeated": lambda lines: [*lines, lines[2]],
    "a name changed": lambda lines: [
        lines[0],
        lines[1].replace('"by":"', '"by":"not '),
        *lines[2:],
    ],
    "the last changed": lambda lines: [*lines[:-1], lines[-1].replace("suspended", "promoted")],
    "a line spoiled": lambda lines: [lines[0], "\0\n", *lines[2:]],
    "hashes removed": lambda lines: [
        line.partition(',"site"')[0].rstrip("}\n") + "}\n" for line in lines
    ],
}


@pytest.fixture(params=["new", "from 0.1"])
def registry(request, tmp_path):
    """It ends with a suspension."""
    registry = Registry(tmp_path / "home")
    if request.param == "new":
        first, second = sorted((FIRST_RELEASE / "models").iterdir())[:2]
        registry.add(first, LEAD)
        registry.approve(registry.add(second, LEAD), LEAD)
    else:
        shutil.copytree(FIRST_RELEASE, registry.home)
    registry.suspend(LEAD)
    return registry


def edit(registry, change):
    path = registry.file.path
    path.write_text("".join(change(path.read_text().splitlines(keepends=True))))


def restore(registry, announced):
    recovery = recover_audit_log(registry, "test", announced, Author("the operator"))
    assert registry.audit_log("test", announced).steps == recovery.audit_log.steps
    return recovery


@pytest.mark.parametrize("change", EDITS.values(), ids=EDITS)
def test_an_edit_is_refused_and_a_restore_undoes_it(registry, change):
    announced = registry.audit_log().steps
    edit(registry, change)
    edited = registry.file.path.read_bytes()
    for use in (registry.audit_log, lambda: registry.note_request(LEAD)):
        with pytest.raises(UnusableFileError, match=r"audit\.jsonl cannot be trusted"):
            use()
    assert registry.file.path.read_bytes() == edited
    *steps, last = restore(registry, announced).audit_log.steps
    assert (steps, last.action, last.unverified) == (announced, "restored", None)


def test_what_an_editor_does_to_line_ends_changes_nothing(registry):
    steps = registry.audit_log().steps
    edit(
        registry,
        lambda lines: ["\ufeff", "\r\n\r\n".join(json.dumps(json.loads(x)) for x in lines)],
    )
    registry.note_request(LEAD)
    assert registry.audit_log().steps[:-1] == steps


def test_a_log_without_its_seal_is_refused(registry):
    (registry.home / SEAL).unlink()
    with pytest.raises(UnusableFileError, match="missing"):
        registry.audit_log()


def test_a_crash_before_the_seal_loses_no_step(registry):
    seal = (registry.home / SEAL).read_bytes()
    registry.approve(registry.audit_log().current, LEAD)
    (registry.home / SEAL).write_bytes(seal)
    assert registry.audit_log().live


def test_the_first_releases_lines_stay_as_they_are_and_a_service_seals_them(tmp_path):
    registry = Registry(shutil.copytree(FIRST_RELEASE, tmp_path / "home"))
    written = registry.file.path.read_bytes()
    registry.seal("test", [])
    edit(registry, EDITS["a name changed"])
    with pytest.raises(UnusableFileError, match="changed"):
        registry.audit_log()
    registry.file.path.write_bytes(written)
    registry.suspend(LEAD)
    assert registry.file.path.read_bytes().startswith(written)


def test_hashes_that_are_worked_out_again_differ_from_the_topics(registry):
    announced = registry.audit_log().steps
    forged = [announced[0].model_copy(update={"by": "another"}), *announced[1:]]
    registry.file.seal(registry.file.write(forged), Seal())
    assert registry.audit_log().steps[0].by == "another"
    with pytest.raises(UnusableFileError, match="differs from the models topic"):
        registry.audit_log("test", announced[-1:])  # even if the topic has lost the rest


def test_an_older_copy_stays_refused_when_the_topic_is_out_of_reach(registry, tmp_path):
    older = Registry(shutil.copytree(registry.home, tmp_path / "older"))
    registry.approve(registry.audit_log().current, LEAD)
    older.seal("test", registry.audit_log().steps)
    older.seal("test", [])
    with pytest.raises(UnusableFileError, match="older than"):
        older.audit_log()
    assert restore(older, registry.audit_log().steps).audit_log.live


def test_a_restore_suspends_a_model_whose_files_the_copy_lacks(registry, tmp_path, model_folder):
    older = Registry(shutil.copytree(registry.home, tmp_path / "older"))
    version = registry.approve(registry.add(model_folder, LEAD), LEAD).model_version
    recovery = restore(older, registry.audit_log().steps)
    assert (recovery.audit_log.current, recovery.audit_log.live) == (version, None)
    assert older.approve(older.add(model_folder, LEAD), LEAD).action == "resumed"


def test_a_restore_suspends_if_a_decision_may_be_lost(registry):
    announced = registry.audit_log().steps[:-1]
    edit(registry, EDITS["the last line cut"])
    recovery = restore(registry, announced)
    assert (recovery.audit_log.live, bool(recovery.why_suspended)) == (None, True)


def test_a_restore_suspends_if_two_copies_went_different_ways(registry, tmp_path):
    fork = Registry(shutil.copytree(registry.home, tmp_path / "fork"))
    registry.note_request(LEAD)
    fork.approve(fork.audit_log().current, LEAD)
    assert restore(fork, registry.audit_log().steps).audit_log.live is None


def test_a_changed_line_that_nothing_vouches_for_stays_marked(registry):
    changed = registry.audit_log().steps[1].event_id
    edit(registry, EDITS["a name changed"])
    assert changed in restore(registry, []).audit_log.unverified


def test_another_sites_steps_neither_pass_nor_stop_this_one(registry, tmp_path, model_folder):
    other, ours = Registry(tmp_path / "other"), registry.audit_log().steps
    other.add(model_folder, LEAD)
    announced = own_steps(ours + other.audit_log().steps + ours[:2])
    assert registry.audit_log("test", announced).steps == ours
    with pytest.raises(OtherSiteError):
        other.audit_log("test", announced)
