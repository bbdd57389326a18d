"""The audit log, and what it adds up to: which models a site has, and which one is live.

The log is the only state. So a step cannot happen without a record, and a crash cannot leave the
two at odds.
"""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from schemas import InputError, ModelEvent, time_at
from schemas.events import ModelAction

AUDIT_LOG = "audit.jsonl"

ModelStatus = Literal["live", "suspended", "candidate", "superseded", "rejected", "retired"]


@dataclass
class AuditLog:
    """What the audit log adds up to."""

    steps: list[ModelEvent] = field(default_factory=list)
    statuses: dict[str, ModelStatus] = field(default_factory=dict)
    # The models that have served, oldest first, less those that were rolled back.
    succession: list[str] = field(default_factory=list)
    clock: Callable[[], float] = time.time

    @property
    def current(self) -> str | None:
        """The model that is live or suspended."""
        return self.succession[-1] if self.succession else None

    @property
    def live(self) -> str | None:
        return self.current if self.current and self.statuses[self.current] == "live" else None

    @property
    def is_overruled(self) -> bool:
        """Whether a person has rolled back or suspended, and nobody has approved a model since."""
        moves = [
            s.action for s in self.steps if s.action in ("promoted", "rolled_back", "suspended")
        ]
        return bool(moves) and moves[-1] != "promoted"

    def having(self, status: ModelStatus) -> list[str]:
        return [version for version, own in self.statuses.items() if own == status]

    def steps_of(self, version: str) -> list[ModelEvent]:
        return [step for step in self.steps if step.model_version == version]

    def registration(self, version: str) -> ModelEvent:
        return next(step for step in self.steps_of(version) if step.action in ("added", "trained"))

    def summary(self, version: str) -> dict[str, Any]:
        shown = {"model_version", "at", "parent", "incident_id", "origin", "evidence"}
        origin = self.registration(version).model_dump(mode="json", include=shown)
        return origin | {"status": self.statuses[version]}

    def resolve(self, version: str) -> str:
        """Accept the start of a version, as git does."""
        matches = [known for known in self.statuses if version and known.startswith(version)]
        if len(matches) != 1:
            fault = "matches several models" if matches else "is not in the registry"
            raise InputError(f'"{version}" {fault}; see `triagewatch models list`')
        return matches[0]

    def apply(self, step: ModelEvent) -> None:
        self.steps.append(step)
        version = step.model_version
        if step.action in ("added", "trained"):
            refused = step.evidence and step.evidence.refusal  # even if the next line was lost
            self.statuses[version] = "rejected" if refused else "candidate"
        elif step.action in ("rejected", "superseded", "suspended"):
            self.statuses[version] = step.action
        elif step.action in ("promoted", "rolled_back"):
            if step.replaces:
                self.statuses[step.replaces] = "retired"
            self.statuses[version] = "live"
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


def read_audit_log(home: Path) -> AuditLog:
    audit_log = AuditLog()
    for number, line in enumerate(whole_lines(home).splitlines(), start=1):
        try:
            audit_log.apply(ModelEvent.decode(line))
        except InputError as fault:
            raise InputError(f"{home / AUDIT_LOG}, line {number}: {fault}") from None
    return audit_log


def whole_lines(home: Path) -> bytes:
    """A last line without its end is a write that is under way, or that a crash cut short."""
    written = (home / AUDIT_LOG).read_bytes() if (home / AUDIT_LOG).exists() else b""
    return written[: written.rfind(b"\n") + 1]
