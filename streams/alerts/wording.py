"""What an alert says. It has no more than the drift topic, and no referral's id."""

from datetime import UTC
from functools import partial
from urllib.parse import quote

from humanize import naturaldelta

from schemas import DriftEvent
from streams.alerts.memory import Alert

_INCIDENT_TITLES = {
    "real": "The triage model no longer fits clinicians' decisions",
    "miscalibrated": "The triage model does not fit clinicians' decisions",
    "degraded": "The triage model under-triages more than its limit",
}
_WARNING_TITLES = {
    "virtual": "the referrals have changed",
    "degraded": "the model serves patients worse",
}


def alert_of(event: DriftEvent, subject: str, opening: Alert | None) -> Alert:
    """`opening` is the first alert about the same incident or warning."""
    at = f"{event.raised_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    facts = f"{event.summary}\nModel {event.model_version}, {at}."
    alert = partial(
        Alert, subject=subject, body=facts, page=opening.page if opening else "overview"
    )
    if event.level == "resolved":
        word = "Closed, as the model is replaced" if event.taken_over_by else "Resolved"
        return alert(severity="success", title=f"{word}: {opening.title if opening else subject}")
    if event.test:
        return alert(severity="failure", title="TEST alert")
    if event.level == "drift":
        return alert(
            severity="failure",
            title=_INCIDENT_TITLES.get(event.kind, _INCIDENT_TITLES["real"]),
            body=f"{facts}\nAcknowledge incident {subject} in the console, to end the reminders.",
            page=f"incident-{quote(subject, safe='')}",
        )
    if opening and opening.severity == "failure":
        return alert(severity="warning", title=f"Update: {opening.title}")
    about = _WARNING_TITLES.get(event.kind, "the monitor's evidence is in doubt")
    return alert(severity="warning", title=f"Warning: {about}")


def reminder_of(opening: Alert, seconds_open: float) -> Alert:
    body = f"This has been waiting for {naturaldelta(seconds_open)}.\n{opening.body}"
    return opening.model_copy(update={"title": f"Reminder: {opening.title}", "body": body})


def ending_of(opening: Alert, how_it_stands: str) -> Alert:
    change = {"title": f"Over: {opening.title}", "body": how_it_stands, "severity": "success"}
    return opening.model_copy(update=change)
