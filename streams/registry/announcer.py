"""Copies the audit log to the models topic, so that `models` commands need no Kafka."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from streams.kafka.topics import Outgoing
from streams.registry.registry import Registry


class Announcer:
    def __init__(
        self, registry: Registry, topic: str, publish: Callable[[Sequence[Outgoing]], None]
    ) -> None:
        self._registry, self._topic, self._publish = registry, topic, publish
        self._bookmark = registry.home / f"{topic}.announced"
        self._revision, self._announced = 0, 0

    def announce(self) -> None:
        """Publish the steps that are new. After a crash a step may go out twice, with one id."""
        if (revision := self._registry.revision) == self._revision:
            return
        steps = self._registry.audit_log().steps
        # The bookmark is shared, because every worker with this home folder announces.
        marked = self._bookmark.read_text() if self._bookmark.exists() else None
        known = [number for number, step in enumerate(steps, 1) if step.event_id == marked]
        if new := steps[max([self._announced, *known]) :]:
            self._publish([Outgoing.to(self._topic, step) for step in new])
            with suppress(OSError):  # a full disk must not stop predictions
                self._bookmark.write_text(new[-1].event_id)
        self._revision, self._announced = revision, len(steps)
