"""What waits for a person to do."""

from typing import NamedTuple

from streams.wording import plural
from triagewatch.console.comparisons import dead_letter_groups, whom_it_touches
from triagewatch.console.snapshot import Snapshot
from triagewatch.console.wording import SERVICES


class Task(NamedTuple):
    text: str
    page: str
    action: str


def tasks_in(snapshot: Snapshot) -> list[Task]:
    tasks = [
        Task(f"Model {version} is waiting for a decision.", "models", "Compare and decide")
        for version in snapshot.candidates
    ]
    for incident in snapshot.open_incidents:
        text = f"Model {incident.version} has an open incident"
        if who := whom_it_touches(incident):
            text += f" about referrals {who}"
        if incident.acknowledgements:
            text += ". It has been acknowledged"
        tasks.append(Task(f"{text}.", f"incident-{incident.id}", "See what changed"))
    if snapshot.answer.name == "suspended" and snapshot.audit_log.current:
        tasks.append(Task("No model is serving.", "models", "Resume or replace it"))
    if snapshot.job and snapshot.job.state == "failed":
        tasks.append(Task("Retraining has failed.", "models", "See why"))
    if pipeline := snapshot.pipeline:
        tasks += [
            Task(
                f"A service has stopped: {SERVICES[role].lower()}.", "pipeline", "See the services"
            )
            for role in pipeline.stopped
            if pipeline.lags[role] is not None
        ]
        if letters := dead_letter_groups(pipeline.dead_letters):
            text = f"{plural(pipeline.dead_letters.total(), 'message')} could not be used"
            if letters[0].topic == "referrals":
                text += f", among them {plural(letters[0].total, 'referral')}"
            tasks.append(Task(f"{text}.", "pipeline", "See why"))
    return tasks
