"""The models that a site has, and the steps that change which one is live."""

import errno
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from classifier.model_folder import model_files, verify
from schemas import InputError
from schemas.events import NO_MODEL, GateEvidence, Origin
from streams.registry.audit_log import AUDIT_LOG, AuditLog, read_audit_log, whole_lines

OURSELVES = "triagewatch"
# Training writes a model, and the registry copies it. A full bert-base takes about half a gigabyte.
ROOM_FOR_A_MODEL = 1_200_000_000


class Registry:
    def __init__(self, home: Path, clock: Callable[[], float] = time.time) -> None:
        self.home, self._clock = home, clock
        self.audit_file = home / AUDIT_LOG

    def folder(self, version: str) -> Path:
        return self.home / "models" / version

    @property
    def revision(self) -> int:
        """Changes with every step, and costs far less to ask for than the audit log."""
        return self.audit_file.stat().st_size if self.audit_file.exists() else 0

    def has_room_for_a_model(self) -> bool:
        current = self.audit_log().current
        size = current and sum(file.stat().st_size for file in self.folder(current).glob("*"))
        return shutil.disk_usage(self.home).free >= (3 * size if size else ROOM_FOR_A_MODEL)

    def audit_log(self) -> AuditLog:
        return read_audit_log(self.home)

    def add(self, source: Path, by: str) -> str:
        """Register a model that was trained elsewhere. The first goes live."""
        manifest = verify(source)
        with self._changing() as audit_log:
            self._copy_in(source, manifest.version)
            if manifest.version not in audit_log.statuses:
                audit_log.take("added", manifest.version, by, parent=manifest.parent)
                if audit_log.current is None:
                    audit_log.promote(manifest.version, by, "the first model")
        return manifest.version

    def propose(
        self,
        source: Path,
        incident_id: str | None,
        origin: Origin,
        evidence: GateEvidence,
        promote: bool,
    ) -> str:
        """Register what retraining made, with the gate's verdict."""
        manifest = verify(source)
        version = manifest.version
        with self._changing() as audit_log:
            if version in audit_log.statuses:  # the same attempt again, after a crash
                return version
            self._copy_in(source, version)
            trained = {step.model_version for step in audit_log.steps if step.action == "trained"}
            waiting = [other for other in audit_log.having("candidate") if other in trained]
            details = {"parent": manifest.parent, "incident_id": incident_id, "origin": origin}
            audit_log.take("trained", version, OURSELVES, evidence=evidence, **details)
            if evidence.refusal:
                audit_log.take("rejected", version, OURSELVES, reason=evidence.refusal)
                return version
            for other in waiting:
                audit_log.take("superseded", other, OURSELVES, reason=f"{version} saw more cases")
            # People may have changed the live model while this one was training.
            if (
                promote
                and audit_log.current == evidence.compared_with
                and not audit_log.is_overruled
            ):
                audit_log.promote(version, OURSELVES, "it passed the gate, and promotion is auto")
        return version

    def approve(self, version: str, by: str, reason: str | None = None) -> str:
        with self._changing() as audit_log:
            version = audit_log.resolve(version)
            if audit_log.statuses[version] == "rejected":
                raise InputError(f"{version} was rejected; see `triagewatch models show {version}`")
            if version != audit_log.live:
                verify(self.folder(version))
                audit_log.promote(version, by, reason)
        return version

    def reject(self, version: str, by: str, reason: str | None = None) -> str:
        with self._changing() as audit_log:
            version = audit_log.resolve(version)
            if (status := audit_log.statuses[version]) not in ("candidate", "superseded"):
                raise InputError(f"only a candidate can be rejected, and {version} is {status}")
            audit_log.take("rejected", version, by, reason=reason)
        return version

    def roll_back(self, by: str, reason: str | None = None) -> str:
        with self._changing() as audit_log:
            if len(audit_log.succession) < 2:
                raise InputError(
                    "there is none to go back to; `models approve VERSION` makes a model live"
                )
            earlier, current = audit_log.succession[-2:]
            verify(self.folder(earlier))
            audit_log.take("rolled_back", earlier, by, reason=reason, replaces=current)
        return earlier

    def suspend(self, by: str, reason: str | None = None) -> str:
        with self._changing() as audit_log:
            if (version := audit_log.live) is None:
                raise InputError("no model is live")
            audit_log.take("suspended", version, by, reason=reason)
        return version

    def withdraw_candidates(self, incident_id: str) -> None:
        """They have learned a policy that no longer holds."""
        with self._changing() as audit_log:
            for version in audit_log.having("candidate"):
                if audit_log.registration(version).incident_id == incident_id:
                    audit_log.take("superseded", version, OURSELVES, reason="the change was undone")

    def note_request(self, by: str, reason: str | None) -> str:
        """Record that a person asked for retraining, and return the step's id."""
        with self._changing() as audit_log:
            audit_log.take("requested", audit_log.current or NO_MODEL, by, reason=reason)
        return audit_log.steps[-1].event_id

    @contextmanager
    def _changing(self) -> Iterator[AuditLog]:
        """Lock the registry, and append the steps that the block takes."""
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            with FileLock(self.home / "registry.lock"):
                audit_log = replace(self.audit_log(), clock=self._clock)
                recorded = len(audit_log.steps)
                yield audit_log
                self._append(b"".join(step.encode() + b"\n" for step in audit_log.steps[recorded:]))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            advice = "the disk is full, so the registry is unchanged; make room under"
            raise OSError(error.errno, advice, str(self.home)) from error

    def _append(self, lines: bytes) -> None:
        """All of them or none: an approval must not be left without its promotion."""
        length = len(whole_lines(self.home))
        try:
            with self.audit_file.open("ab") as log:
                log.truncate(length)
                log.write(lines)
                log.flush()
                os.fsync(log.fileno())
        except OSError:
            with suppress(OSError):
                os.truncate(self.audit_file, length)
            raise

    def _copy_in(self, source: Path, version: str) -> None:
        """The folder gets its name only when it is whole. Adding a damaged one again mends it."""
        target = self.folder(version)
        target.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
            staged = Path(scratch) / version
            staged.mkdir()
            for file in model_files(source):
                shutil.copyfile(file, staged / file.name)
            verify(staged)
            if target.exists():
                target.rename(Path(scratch) / "replaced")
            staged.rename(target)
