"""The audit log on disk. Each line's hash covers all before it, and a seal says where it ends."""

import codecs
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from schemas import InputError, ModelEvent
from streams.home.files import Stored, UnusableFileError, replace_file, revision_of

AUDIT_LOG, SEAL = "audit.jsonl", "audit-seal.json"


class Seal(Stored):
    """It is written after the log, so a crash may leave it behind, and never ahead."""

    steps: int = 0
    hash: str = ""
    prefix: str | None = None  # of the topics and Redis keys that the services have used
    # A step on the models topic that the log did not match, for commands that read no Kafka.
    disputed: ModelEvent | None = None

    def fits(self, steps: Sequence[ModelEvent]) -> bool:
        return len(steps) >= self.steps and hashes_of(steps[: self.steps])[-1] == self.hash


@dataclass
class AuditContents:
    """All that could be read, of which the first `verified` steps are as they were written."""

    steps: list[ModelEvent] = field(default_factory=list)
    verified: int = 0
    seal: Seal | None = None
    fault: str | None = None

    def note(self, fault: str) -> None:
        self.fault = self.fault or fault


class AuditFile:
    def __init__(self, home: Path) -> None:
        self.path, self._seal = home / AUDIT_LOG, home / SEAL

    @property
    def revision(self) -> object:
        return revision_of(self.path), revision_of(self._seal)

    def read(self) -> AuditContents:
        while True:  # a reader takes no lock, and may have looked between the two writes
            revision, contents = self.revision, self._read()
            if not contents.fault or revision == self.revision:
                return contents

    def write(self, steps: Sequence[ModelEvent]) -> list[ModelEvent]:
        """All of them or none, so that no approval lacks its promotion. Return them as chained."""
        chained, is_old = [], True
        for step, own in zip(steps, hashes_of(steps)[1:], strict=True):
            is_old = is_old and not step.site  # release 0.1's lines stay as they are
            chained.append(step if is_old else step.model_copy(update={"hash": own}))
        lines = (step.model_dump_json(exclude_unset=not step.hash) + "\n" for step in chained)
        replace_file(self.path, "".join(lines).encode())
        return chained

    def seal(self, steps: Sequence[ModelEvent], seal: Seal) -> None:
        end = {"steps": len(steps), "hash": hashes_of(steps)[-1]}
        seal.model_copy(update=end).write(self._seal)

    def _read(self) -> AuditContents:
        contents = AuditContents()
        try:
            contents.seal = Seal.read(self._seal) if self._seal.exists() else None
        except UnusableFileError:
            contents.note(f"{SEAL} beside it cannot be read, or a newer Triagewatch wrote it")
        try:
            _read_lines(self.path.read_bytes() if self.path.exists() else b"", contents)
        except OSError as error:
            contents.note(f"it cannot be read ({error.strerror})")
        steps, seal = contents.steps, contents.seal
        if seal is None:
            if any(step.hash for step in steps):
                contents.note(f"{SEAL}, which says where it should end, is missing")
        elif seal.fits(steps):
            contents.verified = max(contents.verified, seal.steps)
        elif len(steps) < seal.steps:
            contents.note(
                f"it has only {len(steps):,} of the {seal.steps:,} steps that were written"
            )
        elif not contents.fault:
            contents.fault, contents.verified = "a line has been changed since it was written", 0
        return contents


def _read_lines(written: bytes, contents: AuditContents) -> None:
    lines = written.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    chain, is_chained = "", False
    for number, line in enumerate(lines, start=1):
        try:
            step = ModelEvent.decode(line)
        except InputError as fault:
            # A crash could cut release 0.1's last line short. The seal tells if it was ever whole.
            if line.strip() and line.endswith((b"\n", b"\r")):
                contents.note(f"line {number} cannot be read ({fault})")
            continue
        contents.steps.append(step)
        chain = _next_hash(chain, step)
        if step.hash == chain:
            contents.verified = len(contents.steps)
        elif step.hash or step.site or is_chained:
            earlier = "removed" if is_chained or number == 1 else "changed or removed"
            contents.note(f"line {number} has been changed, or one before it {earlier}")
        is_chained = is_chained or bool(step.hash)


def hashes_of(steps: Iterable[ModelEvent]) -> list[str]:
    """Of none of them, of the first, of the first two, and so on."""
    return list(accumulate(steps, _next_hash, initial=""))


def _next_hash(previous: str, step: ModelEvent) -> str:
    """Of what a line says, so an editor may change its spacing or its line ends."""
    said = step.model_dump(mode="json", exclude={"hash"}, exclude_none=True)
    return hashlib.sha256((previous + json.dumps(said, sort_keys=True)).encode()).hexdigest()
