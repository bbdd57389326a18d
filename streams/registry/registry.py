"""The models that a site has, and the steps that change which one is live."""

import errno
import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from classifier.manifest import Manifest
from classifier.model_folder import model_files, verify
from schemas import InputError, ModelEvent
from schemas.events import NO_MODEL, GateEvidence, Origin
from streams.home.files import lock_at
from streams.registry.audit_file import AuditFile, Seal
from streams.registry.audit_log import AuditLog
from streams.registry.author import Author
from streams.registry.trust import dispute_in, trusted_log

# Training writes a model, and the registry copies it. A full bert-base takes about half a gigabyte.
ROOM_FOR_A_MODEL = 1_200_000_000
CHANGE_UNDONE = "the change was undone"


class Registry:
    def __init__(self, home: Path, clock: Callable[[], float] = time.time) -> None:
        self.home, self.file, self._clock = home, AuditFile(home), clock
        self._lock = lock_at(home / "registry.lock")

    def folder(self, version: str) -> Path:
        return self.home / "models" / version

    @property
    def revision(self) -> object:
        return self.file.revision

    @property
    def has_log(self) -> bool:
        return self.file.path.exists()

    def has_room_for_a_model(self) -> bool:
        current = self.audit_log().current
        size = current and sum(file.stat().st_size for file in self.folder(current).glob("*"))
        return shutil.disk_usage(self.home).free >= (3 * size if size else ROOM_FOR_A_MODEL)

    def audit_log(
        self, prefix: str | None = None, announced: Sequence[ModelEvent] = ()
    ) -> AuditLog:
        return trusted_log(self.file.read(), self.home, prefix, announced)

    def verify(self, version: str) -> Manifest:
        if not self.folder(version).exists():
            raise InputError(
                f"{self.folder(version)} is missing or pruned; `models add` a copy of that model"
            )
        return self.require_own(version, verify(self.folder(version)))

    def require_own(self, version: str, manifest: Manifest) -> Manifest:
        if manifest.version != version:
            raise InputError(
                f"{self.folder(version)} holds model {manifest.version}; add {version} again"
            )
        return manifest

    def add(self, source: Path, author: Author, evidence: GateEvidence | None = None) -> str:
        """Register a model that was trained elsewhere. The first goes live."""
        manifest = verify(source)
        version = manifest.version
        with self._changing() as audit_log:
            self._copy_in(source, version)
            if version not in audit_log.statuses:
                audit_log.take("added", version, author, parent=manifest.parent, evidence=evidence)
                if audit_log.current is None:
                    audit_log.promote(version, replace(author, reason="the first model"))
        return version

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
            audit_log.take("trained", version, Author.ourselves(), evidence=evidence, **details)
            if evidence.refusal:
                audit_log.take("rejected", version, Author.ourselves(evidence.refusal))
                return version
            for other in waiting:
                audit_log.take("superseded", other, Author.ourselves(f"{version} saw more cases"))
            # People may have changed the live model while this one was training.
            if (
                promote
                and audit_log.current == evidence.compared_with
                and not audit_log.is_overruled
            ):
                why = "it passed the gate, and promotion is auto"
                audit_log.promote(version, Author.ourselves(why))
        return version

    def approve(self, version: str, author: Author) -> ModelEvent:
        with self._changing() as audit_log:
            version = audit_log.resolve(version)
            if audit_log.statuses[version] == "rejected":
                raise InputError(f"{version} was rejected; see `triagewatch models show {version}`")
            if version == audit_log.live:
                return audit_log.stints()[-1].approval
            self.verify(version)
            return audit_log.promote(version, author)

    def reject(self, version: str, author: Author) -> ModelEvent:
        with self._changing() as audit_log:
            version = audit_log.resolve(version)
            if (status := audit_log.statuses[version]) not in ("candidate", "superseded"):
                raise InputError(f"only a candidate can be rejected, and {version} is {status}")
            return audit_log.take("rejected", version, author)

    def roll_back(self, author: Author) -> ModelEvent:
        with self._changing() as audit_log:
            if (earlier := audit_log.previous) is None:
                raise InputError(
                    "there is none to go back to; `models approve VERSION` makes a model live"
                )
            self.verify(earlier)
            return audit_log.take("rolled_back", earlier, author, replaces=audit_log.current)

    def suspend(self, author: Author) -> ModelEvent:
        with self._changing() as audit_log:
            if (version := audit_log.live) is None:
                raise InputError(f"no model is live in {self.home.absolute()}")
            return audit_log.take("suspended", version, author)

    def acknowledge(self, incident_id: str, version: str, author: Author) -> ModelEvent:
        """Record that a person has taken an incident up. It stays open."""
        with self._changing() as audit_log:
            return audit_log.take("acknowledged", version, author, incident_id=incident_id)

    def withdraw_candidates(self, incident_id: str) -> None:
        """They have learned a policy that no longer holds."""
        with self._changing() as audit_log:
            for version in audit_log.having("candidate"):
                if audit_log.registration(version).incident_id == incident_id:
                    audit_log.take("superseded", version, Author.ourselves(CHANGE_UNDONE))

    def prunable(self, keep: int) -> list[str]:
        """Never a candidate, the model in use, or the `keep` to which rollbacks would lead."""
        audit_log = self.audit_log()
        kept = {
            *audit_log.succession[-1 - keep :],
            *audit_log.earlier_models[:keep],  # one that a rollback has left may be wanted again
            *audit_log.having("candidate"),
        }
        return [
            each for each in audit_log.statuses if each not in kept and self.folder(each).exists()
        ]

    def prune(self, versions: Collection[str], keep: int, author: Author) -> list[str]:
        """Of those, the ones that may still go. Their record in the audit log stays."""
        with self.locked():
            pruned = [each for each in self.prunable(keep) if each in versions]
            for version in pruned:  # first, as the disk may be too full for the log to grow
                shutil.rmtree(self.folder(version))
            with self._changing() as audit_log:
                for version in pruned:
                    audit_log.take("pruned", version, author)
        return pruned

    def note_request(self, author: Author) -> ModelEvent:
        """Record that a person asked for retraining."""
        with self._changing() as audit_log:
            return audit_log.take("requested", audit_log.current or NO_MODEL, author)

    def seal(self, prefix: str, announced: Sequence[ModelEvent]) -> None:
        """Keep what a service has seen of the topics. A busy, full or read-only folder can wait."""
        with suppress(OSError), self._lock.acquire(timeout=0):
            contents = self.file.read()
            seal, steps = contents.seal or Seal(), contents.steps
            disputed = dispute_in(contents, announced)
            now = seal.model_copy(update={"prefix": prefix, "disputed": disputed})
            if not contents.fault and (now != contents.seal or seal.steps < len(steps)):
                self.file.seal(steps, now)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Nobody else takes a step until the block ends."""
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            with self._lock:
                yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            advice = "the disk is full, so the registry is unchanged; make room under"
            raise OSError(error.errno, advice, str(self.home)) from error

    @contextmanager
    def _changing(self) -> Iterator[AuditLog]:
        """Write the steps that the block takes."""
        with self.locked():
            contents = self.file.read()
            audit_log = replace(trusted_log(contents, self.home), clock=self._clock)
            seal = contents.seal or Seal()
            yield audit_log
            if len(audit_log.steps) > len(contents.steps):
                if contents.seal is None:  # a chained log must never be without one
                    self.file.seal(contents.steps, seal)
                self.file.write(audit_log.steps)
                with suppress(OSError):  # the step has been taken
                    self.file.seal(audit_log.steps, seal)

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
