"""Copies the audit log to the models topic, so that `models` commands need no Kafka."""

from collections.abc import Callable, Sequence

from streams.registry import Registry
from streams.topics import Outgoing


def announce_steps(
    registry: Registry, topic: str, publish: Callable[[Sequence[Outgoing]], None]
) -> None:
    """Publish the steps that are new. After a crash a step may go out twice, with one id."""
    steps = registry.ledger().steps
    bookmark = registry.home / f"{topic}.announced"
    last = bookmark.read_text() if bookmark.exists() else None
    ids = [step.event_id for step in steps]
    if new := steps[ids.index(last) + 1 if last in ids else 0 :]:
        publish([Outgoing.to(topic, step) for step in new])
        bookmark.write_text(new[-1].event_id)
