"""The models that a site has, and which one is live.

The audit log is the only state: what is live follows from its steps. So a step cannot happen
without a record, and a crash cannot leave the two at odds.
"""

import errno
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from classifier.folder import model_files, verify
from schemas import InputError, ModelEvent, time_at
from schemas.events import NO_MODEL, GateEvidence, ModelAction, Origin

Standing = Literal["live", "suspended", "candidate", "superseded", "rejected", "retired"]
OURSELVES = "triagewatch"
# Training writes a model, and the registry copies it. A full bert-base takes about half a gigabyte.
ROOM_FOR_A_MODEL = 1_200_000_000


@dataclass
class Ledger:
    """What the audit log adds up to."""

    steps: list[ModelEvent] = field(default_factory=list)
    standings: dict[str, Standing] = field(default_factory=dict)
    # The models that have served, oldest first, less those that were rolled back.
    succession: list[str] = field(default_factory=list)
    clock: Callable[[], float] = time.time

    @property
    def current(self) -> str | None:
        """The model that is live or suspended."""
        return self.succession[-1] if self.succession else None

    @property
    def live(self) -> str | None:
        return self.current if self.current and self.standings[self.current] == "live" else None

    @property
    def is_overruled(self) -> bool:
        """Whether a person has rolled back or suspended, and nobody has approved a model since."""
        moves = [
            s.action for s in self.steps if s.action in ("promoted", "rolled_back", "suspended")
        ]
        return bool(moves) and moves[-1] != "promoted"

    def having(self, standing: Standing) -> list[str]:
        return [version for version, own in self.standings.items() if own == standing]

    def steps_of(self, version: str) -> list[ModelEvent]:
        return [step for step in self.steps if step.model_version == version]

    def registration(self, version: str) -> ModelEvent:
        return next(step for step in self.steps_of(version) if step.action in ("added", "trained"))

    def summary(self, version: str) -> dict[str, Any]:
        shown = {"model_version", "at", "parent", "incident_id", "origin", "evidence"}
        origin = self.registration(version).model_dump(mode="json", include=shown)
        return origin | {"status": self.standings[version]}

    def resolve(self, version: str) -> str:
        """Accept the start of a version, as git does."""
        matches = [known for known in self.standings if version and known.startswith(version)]
        if len(matches) != 1:
            fault = "matches several models" if matches else "is not in the registry"
            raise InputError(f'"{version}" {fault}; see `triagewatch models list`')
        return matches[0]

    def apply(self, step: ModelEvent) -> None:
        self.steps.append(step)
        version = step.model_version
        if step.action in ("added", "trained"):
            refused = step.evidence and step.evidence.refusal  # even if the next line was lost
            self.standings[version] = "rejected" if refused else "candidate"
        elif step.action in ("rejected", "superseded", "suspended"):
            self.standings[version] = step.action
        elif step.action in ("promoted", "rolled_back"):
            if step.replaces:
                self.standings[step.replaces] = "retired"
            self.standings[version] = "live"
            if step.action == "rolled_back":
                self.succession.pop()
            elif version != self.current:
                self.succession.append(version)

    def take(self, action: ModelAction, version: str, by: str, **details: Any) -> None:
        # The monitor tells a repeated step from a new one by its time, so times must rise.
        at = time_at(self.clock())
        if self.steps:
            at = max(at, self.steps[-1].at + timedelta(milliseconds=1))
        fields = {"event_id": uuid.uuid4().hex, "at": at, "action": action, "by": by}
        self.apply(ModelEvent.checked(model_version=version, **fields, **details))

    def promote(self, version: str, by: str, reason: str | None = None) -> None:
        self.take("approved", version, by, reason=reason)
        replaces = None if self.current == version else self.current
        self.take("promoted", version, by, replaces=replaces)


class Registry:
    def __init__(self, home: Path, clock: Callable[[], float] = time.time) -> None:
        self.home, self._clock = home, clock
        self.audit_log = home / "audit.jsonl"

    def folder(self, version: str) -> Path:
        return self.home / "models" / version

    @property
    def revision(self) -> int:
        """Changes with every step, and costs far less to ask for than the ledger."""
        return self.audit_log.stat().st_size if self.audit_log.exists() else 0

    def has_room_for_a_model(self) -> bool:
        current = self.ledger().current
        size = current and sum(file.stat().st_size for file in self.folder(current).glob("*"))
        return shutil.disk_usage(self.home).free >= (3 * size if size else ROOM_FOR_A_MODEL)

    def ledger(self) -> Ledger:
        ledger = Ledger(clock=self._clock)
        for number, line in enumerate(self._whole_lines().splitlines(), start=1):
            try:
                ledger.apply(ModelEvent.decode(line))
            except InputError as fault:
                raise InputError(f"{self.audit_log}, line {number}: {fault}") from None
        return ledger

    def add(self, source: Path, by: str) -> str:
        """Register a model that was trained elsewhere. The first goes live."""
        manifest = verify(source)
        with self._changing() as ledger:
            self._copy_in(source, manifest.version)
            if manifest.version not in ledger.standings:
                ledger.take("added", manifest.version, by, parent=manifest.parent)
                if ledger.current is None:
                    ledger.promote(manifest.version, by, "the first model")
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
        with self._changing() as ledger:
            if version in ledger.standings:  # the same attempt again, after a crash
                return version
            self._copy_in(source, version)
            trained = {step.model_version for step in ledger.steps if step.action == "trained"}
            waiting = [other for other in ledger.having("candidate") if other in trained]
            details = {"parent": manifest.parent, "incident_id": incident_id, "origin": origin}
            ledger.take("trained", version, OURSELVES, evidence=evidence, **details)
            if evidence.refusal:
                ledger.take("rejected", version, OURSELVES, reason=evidence.refusal)
                return version
            for other in waiting:
                ledger.take("superseded", other, OURSELVES, reason=f"{version} saw more cases")
            # People may have changed the live model while this one was training.
            if promote and ledger.current == evidence.compared_with and not ledger.is_overruled:
                ledger.promote(version, OURSELVES, "it passed the gate, and promotion is auto")
        return version

    def approve(self, version: str, by: str, reason: str | None = None) -> str:
        with self._changing() as ledger:
            version = ledger.resolve(version)
            if ledger.standings[version] == "rejected":
                raise InputError(f"{version} was rejected; see `triagewatch models show {version}`")
            if version != ledger.live:
                verify(self.folder(version))
                ledger.promote(version, by, reason)
        return version

    def reject(self, version: str, by: str, reason: str | None = None) -> str:
        with self._changing() as ledger:
            version = ledger.resolve(version)
            if (standing := ledger.standings[version]) not in ("candidate", "superseded"):
                raise InputError(f"only a candidate can be rejected, and {version} is {standing}")
            ledger.take("rejected", version, by, reason=reason)
        return version

    def roll_back(self, by: str, reason: str | None = None) -> str:
        with self._changing() as ledger:
            if len(ledger.succession) < 2:
                raise InputError("no earlier model has been live, so there is none to go back to")
            earlier, current = ledger.succession[-2:]
            verify(self.folder(earlier))
            ledger.take("rolled_back", earlier, by, reason=reason, replaces=current)
        return earlier

    def suspend(self, by: str, reason: str | None = None) -> str:
        with self._changing() as ledger:
            if (version := ledger.live) is None:
                raise InputError("no model is live")
            ledger.take("suspended", version, by, reason=reason)
        return version

    def note_request(self, by: str, reason: str | None) -> str:
        """Record that a person asked for retraining, and return the step's id."""
        with self._changing() as ledger:
            ledger.take("requested", ledger.current or NO_MODEL, by, reason=reason)
        return ledger.steps[-1].event_id

    @contextmanager
    def _changing(self) -> Iterator[Ledger]:
        """Lock the registry, and append the steps that the block takes."""
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            with FileLock(self.home / "registry.lock"):
                ledger = self.ledger()
                recorded = len(ledger.steps)
                yield ledger
                self._append(b"".join(step.encode() + b"\n" for step in ledger.steps[recorded:]))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            advice = "the disk is full, so the registry is unchanged; make room under"
            raise OSError(error.errno, advice, str(self.home)) from error

    def _append(self, lines: bytes) -> None:
        """All of them or none: an approval must not be left without its promotion."""
        length = len(self._whole_lines())
        try:
            with self.audit_log.open("ab") as log:
                log.truncate(length)
                log.write(lines)
                log.flush()
                os.fsync(log.fileno())
        except OSError:
            with suppress(OSError):
                os.truncate(self.audit_log, length)
            raise

    def _whole_lines(self) -> bytes:
        """A last line without its end is a write that is under way, or that a crash cut short."""
        written = self.audit_log.read_bytes() if self.audit_log.exists() else b""
        return written[: written.rfind(b"\n") + 1]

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
