import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

from schemas import InputError, Referral
from streams.archive.archive import Archive
from streams.home.backup import back_up
from streams.intake.history import Address
from streams.intake.revisions import Revision
from streams.registry.author import Author
from streams.registry.registry import Registry

LEAD = Author("the lead")


@pytest.fixture
def registry(tmp_path, model_folder):
    registry = Registry(tmp_path / "triagewatch-data")
    registry.add(model_folder, LEAD)
    return registry


def store(archive, batch):
    referrals = (Referral(referral_id=f"{batch}-{n}", text="cough " * 99) for n in range(50))
    archive.store([Revision(each, Address(1.8e9, 0, 0), 1.8e9) for each in referrals], [], 1.8e9)


def test_a_backup_in_the_middle_of_work_is_whole_and_private(registry, tmp_path):
    target, done = tmp_path / "backups" / "latest", threading.Event()

    def work(archive):
        for batch in range(1, 10_000):
            store(archive, batch)
            registry.acknowledge(f"i{batch}", registry.audit_log().live, LEAD)
            if done.wait(0.01):
                return

    with closing(Archive(registry.home)) as archive:
        store(archive, 0)
        (worker := threading.Thread(target=work, args=[archive])).start()
        try:
            for _ in range(3):
                back_up(registry, target)
        finally:
            done.set()
            worker.join()
    copy = Registry(target)
    assert len(copy.audit_log().steps) > 3
    copy.verify(copy.audit_log().live)
    with closing(sqlite3.connect(target / "cases.sqlite")) as db:
        (notes,) = db.execute("SELECT count(*) FROM revisions").fetchone()
    assert notes > 50
    assert notes % 50 == 0
    assert [path.stat().st_mode & 0o077 for path in (target, target / "cases.sqlite")] == [0, 0]
    assert list(target.parent.iterdir()) == [target]


def test_a_backup_replaces_nothing_but_its_own_and_not_with_damage(registry, tmp_path):
    with closing(Archive(registry.home)) as archive:
        store(archive, 0)
    back_up(registry, target := tmp_path / "backup")
    restored = shutil.copytree(target, tmp_path / "restored")
    for other in (restored, tmp_path, registry.home / "copy", registry.folder("..")):
        with pytest.raises(InputError, match=r"outside|not an earlier backup"):
            back_up(registry, other)
    good = (target / "cases.sqlite").read_bytes()
    (registry.home / "cases.sqlite").write_bytes(good[:-8192] + b"\xff" * 8192)
    with pytest.raises(InputError, match="damaged"):
        back_up(registry, target)
    assert (target / "cases.sqlite").read_bytes() == good


def test_pruning_keeps_what_may_be_wanted_and_every_record(
    registry, another_model, triagewatch, tmp_path
):
    oldest = registry.audit_log().live
    earlier, live, rejected, waiting = (registry.add(another_model(), LEAD) for _ in range(4))
    for version in (earlier, live):
        registry.approve(version, LEAD)
    registry.reject(rejected, LEAD)
    assert triagewatch("models", "prune", "--keep", 1).status == 2
    assert registry.folder(oldest).exists()
    assert (
        f"Pruned {oldest}, {rejected}." in triagewatch("models", "prune", "--keep", 1, "--yes").out
    )
    assert {path.name for path in registry.folder("").iterdir()} == {earlier, live, waiting}
    assert "pruned" in triagewatch("models", "show", oldest).out
    assert "pruned" in triagewatch("models", "approve", oldest, "--yes").err
    assert triagewatch("backup", tmp_path / "backup").status == 0
