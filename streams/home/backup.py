"""Copies the home folder while the services run."""

import os
import shutil
from contextlib import closing, suppress
from pathlib import Path

from schemas import InputError
from streams.alerts.memory import memory_file
from streams.archive.archive_file import (
    FILE_NAME,
    archive_lock,
    check_pages,
    connect,
    has_archive,
    naming_faults,
)
from streams.home.files import Stored, keep_owner, lock_at
from streams.registry.audit_log import AuditLog
from streams.registry.registry import Registry

MARK = "backup.json"


class BackupMark(Stored):
    """A copy that has been put back as a home folder is no longer at this path."""

    path: str = ""
    site: str | None = None


def back_up(registry: Registry, target: Path) -> AuditLog:
    """An earlier backup there is replaced only once the new one is whole, and has been read."""
    home, target = registry.home.resolve(), target.resolve()
    if not (registry.has_log or has_archive(home)):
        raise InputError(f"{home} has no audit log or case archive; is `home` the site's folder?")
    if target.is_relative_to(home) or home.is_relative_to(target):
        raise InputError(f"a backup must be outside {home}")
    mark = BackupMark(path=str(target), site=registry.audit_log().site)
    if target.exists() and any(target.iterdir()):
        found = BackupMark.read(target / MARK)
        if found.path != mark.path or found.site not in (None, mark.site):
            raise InputError(f"{target} has files, and is not an earlier backup of this site")
    draft, old = (target.with_name(f".{target.name}.{stage}") for stage in ("draft", "old"))
    target.parent.mkdir(parents=True, exist_ok=True)
    with lock_at(home / "backup.lock"):
        try:
            shutil.rmtree(draft, ignore_errors=True)  # a backup that was killed left it
            draft.mkdir(mode=0o700)  # it has patient text
            audit_log = _copy(registry, draft)
            mark.write(draft / MARK)
            for path in (draft, *draft.rglob("*")):
                keep_owner(path, like=home)
            os.sync()
            if target.exists():
                shutil.rmtree(old, ignore_errors=True)
                target.rename(old)
            draft.rename(target)
            shutil.rmtree(old, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return audit_log


def _copy(registry: Registry, draft: Path) -> AuditLog:
    """The log goes first, and every model that it names was whole before it was logged."""
    home = registry.home
    with registry.locked():
        for path in (*home.glob("*.json"), *home.glob("*.jsonl"), *home.glob("records/*.json")):
            if path == memory_file(home):  # an old one would have old news sent again
                continue
            (draft / path.relative_to(home)).parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.copy2(path, draft / path.relative_to(home))
    copy = Registry(draft)
    audit_log = copy.audit_log()
    for version in audit_log.statuses:
        with suppress(FileNotFoundError):  # it has been pruned
            shutil.copytree(registry.folder(version), copy.folder(version))
    if audit_log.current:
        registry.verify(audit_log.current)  # so that a fault names the site's own folder
        copy.verify(audit_log.current)
    if has_archive(home):
        (draft / FILE_NAME).touch(mode=0o600)
        with naming_faults(home), closing(connect(draft, "rw")) as written:
            with archive_lock(home), closing(connect(home, "rw")) as source:
                source.backup(written)
            check_pages(written)
    return audit_log
