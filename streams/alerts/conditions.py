"""The states that people are told of, which no event announces."""

from collections.abc import Iterator
from typing import NamedTuple

from streams.alerts.memory import Alert
from streams.monitoring.answer import BLINDING, Answer
from streams.registry.audit_log import AuditLog
from streams.wording import plural

# Longer than a restart, a rebalance or a failover, none of which should wake anyone.
PASSING_SECONDS = 30
STUCK_SECONDS = 120

_STUCK_TITLES = {
    "inference": "Referrals are getting no prediction",
    "results": "Suggestions are not reaching the EHR",
}


class AlertCondition(NamedTuple):
    alert: Alert
    holds: bool
    ending: str | None  # what to say once it no longer does
    settles_in: float = PASSING_SECONDS
    is_repeated: bool = True  # daily, while it holds


def of_answer(answer: Answer) -> Iterator[AlertCondition]:
    """A monitor that cannot see is news even while an incident is open."""
    reasons = answer.reasons if answer.name == "cannot_tell" else []
    early = [reason.text for reason in reasons if reason.cause == "few_outcomes"]
    is_blind = bool(answer.doubts) or any(each.cause in (*BLINDING, "stale") for each in reasons)
    why = " ".join(reason.text for reason in answer.doubts + reasons)
    title = "Cannot tell whether the triage model is safe"
    body = f"{why}\nUntil that is mended, a change in the model would not be seen."
    alert = Alert(
        subject="cannot-tell", severity="failure", title=title, body=body, page="overview"
    )
    now = f"The monitor can see again. Is the model safe to rely on? {_in_words(answer)}."
    yield AlertCondition(alert, is_blind, now)
    if not is_blind:
        title = "Cannot tell yet whether the triage model is safe"
        alert = Alert(subject="too-early", severity="info", title=title, body=why, page="overview")
        yield AlertCondition(alert, bool(early), None, is_repeated=False)


def of_models(audit_log: AuditLog) -> Iterator[AlertCondition]:
    for version, status in audit_log.statuses.items():
        title = f"Candidate model {version} is waiting for approval"
        body = "Compare it with the live model, and approve or reject it."
        alert = Alert(
            subject=f"candidate-{version}", severity="info", title=title, body=body, page="models"
        )
        yield AlertCondition(alert, status == "candidate", f"It is now {status}.", settles_in=0)
    title = "The triage model is suspended"
    body = "Every referral goes to manual triage until a model is approved."
    alert = Alert(subject="suspended", severity="warning", title=title, body=body, page="models")
    is_suspended = bool(audit_log.current and not audit_log.live)
    yield AlertCondition(alert, is_suspended, f"Model {audit_log.live} is live.", settles_in=0)


def of_service(role: str, lag: int) -> AlertCondition:
    """For one that is stuck, or else has caught up."""
    body = f"The {role} service has {plural(lag, 'message')} waiting, and is not moving."
    alert = Alert(
        subject=role, severity="failure", title=_STUCK_TITLES[role], body=body, page="pipeline"
    )
    return AlertCondition(alert, lag > 0, f"The {role} service has caught up.", settles_in=0)


def of_dead_letters(any_waiting: bool) -> AlertCondition:
    title = "Some messages could not be used"
    body = "A referral may have no prediction or result. See: triagewatch dead-letters list"
    alert = Alert(
        subject="dead-letters", severity="warning", title=title, body=body, page="pipeline"
    )
    return AlertCondition(alert, any_waiting, "They have been dealt with.")


def of_archive(damage: list[str]) -> AlertCondition:
    title = "The case archive is damaged"
    alert = Alert(
        subject="archive", severity="warning", title=title, body=" ".join(damage), page="pipeline"
    )
    return AlertCondition(alert, bool(damage), "It has been mended.", settles_in=0)


def _in_words(answer: Answer) -> str:
    return (
        "Cannot tell yet"
        if answer.name == "cannot_tell"
        else answer.name.replace("_", " ").capitalize()
    )
