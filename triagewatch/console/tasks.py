"""What waits for a person to do."""

from typing import NamedTuple

from streams.monitoring.answer import plural
from triagewatch.console.snapshot import Snapshot


class Task(NamedTuple):
    text: str
    page: str
    action: str


def tasks_in(snapshot: Snapshot) -> list[Task]:
    tasks = [
        Task(f"Model {version} is waiting for a decision.", "models", "Compare and decide")
        for version in snapshot.candidates
    ]
    tasks += [
        Task(
            f"Model {incident.version} has an open incident.",
            f"incident-{incident.record.incident_id}",
            "See what changed",
        )
        for incident in snapshot.open_incidents
    ]
    if snapshot.job and snapshot.job.state == "failed":
        tasks.append(Task("Retraining has failed.", "models", "See why"))
    if snapshot.pipeline and (letters := snapshot.pipeline.dead_letters):
        text = f"{plural(len(letters), 'message')} could not be used."
        tasks.append(Task(text, "pipeline", "See why"))
    return tasks
