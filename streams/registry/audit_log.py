"""What the audit log adds up to: which models a site has, and which one is live.

The log is the only state. So a step cannot happen without a record, and a crash cannot leave the
two at odds.
"""

import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Literal, NamedTuple, Self

from schemas import InputError, ModelEvent, time_at
from schemas.events import ModelAction
from streams.registry.author import Author

ModelStatus = Literal["live", "suspended", "candidate", "superseded", "rejected", "retired"]
# The steps that change which model answers referrals.
SWITCHES = ("promoted", "rolled_back", "suspended")


class Stint(NamedTuple):
    """A time for which one model was live, and the person's step that began it."""

    approval: ModelEvent
    start: float
    end: float | None


@dataclass
class AuditLog:
    steps: list[ModelEvent] = field(default_factory=list)
    statuses: dict[str, ModelStatus] = field(default_factory=dict)
    # The models that have served, oldest first, less those that were rolled back.
    succession: list[str] = field(default_factory=list)
    clock: Callable[[], float] = time.time

    @classmethod
    def of(cls, steps: Iterable[ModelEvent], clock: Callable[[], float] = time.time) -> Self:
        audit_log = cls(clock=clock)
        for step in steps:
            audit_log.apply(step)
        return audit_log

    @property
    def site(self) -> str | None:
        """What ties a home folder, its topics and its Redis keys together."""
        return (self.steps[-1].site or self.steps[0].event_id) if self.steps else None

    @property
    def current(self) -> str | None:
        """The model that is live or suspended."""
        return self.succession[-1] if self.succession else None

    @property
    def previous(self) -> str | None:
        """The model that a rollback would return to."""
        return self.succession[-2] if self.succession[1:] else None

    @property
    def live(self) -> str | None:
        return self.current if self.current and self.statuses[self.current] == "live" else None

    @property
    def last_switch(self) -> ModelEvent | None:
        return next((step for step in reversed(self.steps) if step.action in SWITCHES), None)

    @property
    def is_overruled(self) -> bool:
        """Whether a person has rolled back or suspended, and nobody has approved a model since."""
        return self.last_switch is not None and self.last_switch.action != "promoted"

    @property
    def unverified(self) -> set[str]:
        return {event_id for step in self.steps for event_id in step.unverified or ()}

    @property
    def earlier_models(self) -> list[str]:
        """Those that have served, the last to do so first."""
        served = (each.approval.model_version for each in reversed(self.stints()))
        return [name for name in dict.fromkeys(served) if name != self.current]

    def having(self, status: ModelStatus) -> list[str]:
        return [version for version, own in self.statuses.items() if own == status]

    def steps_of(self, version: str) -> list[ModelEvent]:
        return [step for step in self.steps if step.model_version == version]

    def registration(self, version: str) -> ModelEvent:
        """Or its first step, if a restore could not recover that one."""
        steps = self.steps_of(version)
        return next((step for step in steps if step.action in ("added", "trained")), steps[0])

    def acknowledgements(self, incident_id: str | None) -> list[ModelEvent]:
        return [s for s in self.steps if (s.action, s.incident_id) == ("acknowledged", incident_id)]

    def stints(self, version: str | None = None) -> list[Stint]:
        """Of one model or of all, in order."""
        stints: list[Stint] = []
        for before, step in zip([None, *self.steps], self.steps, strict=False):
            at = step.at.timestamp()
            if step.action in SWITCHES and stints and stints[-1].end is None:
                stints[-1] = stints[-1]._replace(end=at)
            if step.action in ("promoted", "rolled_back"):
                is_approved = before and before.action in ("approved", "resumed")
                stints.append(Stint(before if before and is_approved else step, at, None))
        return [each for each in stints if version in (None, each.approval.model_version)]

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
            # Even if the next line was lost. A model that a person added is theirs to judge.
            refused = step.action == "trained" and step.evidence and step.evidence.refusal
            self.statuses[version] = "rejected" if refused else "candidate"
        elif step.action in ("rejected", "superseded"):
            self.statuses[version] = step.action
        elif step.action in SWITCHES:
            if self.current:
                self.statuses[self.current] = "retired"
            self.statuses[version] = "suspended" if step.action == "suspended" else "live"
            if step.action == "rolled_back":
                del self.succession[-1:]
            if version != self.current:
                self.succession.append(version)

    def take(self, action: ModelAction, version: str, author: Author, **details: Any) -> ModelEvent:
        # The monitor tells a repeated step from a new one by its time, so times must rise.
        at, event_id = time_at(self.clock()), uuid.uuid4().hex
        if self.steps:
            at = max(at, self.steps[-1].at + timedelta(milliseconds=1))
        fields = {"event_id": event_id, "at": at, "action": action, "site": self.site or event_id}
        self.apply(ModelEvent.checked(model_version=version, **fields | vars(author) | details))
        return self.steps[-1]

    def promote(self, version: str, author: Author) -> ModelEvent:
        """Return the step that has the reason."""
        resumes = version == self.current
        approval = self.take("resumed" if resumes else "approved", version, author)
        again = replace(author, reason=None, confirmed=None)
        self.take("promoted", version, again, replaces=None if resumes else self.current)
        return approval
