"""Checks the ways by which results and alerts leave, at a site that has them."""

from collections.abc import Iterator

from streams.alerts.memory import AlertMemory, memory_file
from streams.errors import OutageError
from triagewatch.settings import Settings
from triagewatch.workflows.doctor.diagnosis import Diagnosis


def check_results(settings: Settings) -> Iterator[Diagnosis]:
    if not settings.results_to:
        return
    receiver = settings.receiver
    try:
        receiver.check()
    except OutageError as outage:
        yield Diagnosis("Results", "failed", str(outage), "start it, or mend results_to")
    else:
        yield Diagnosis("Results", "ok", f"{receiver} takes a connection")


def check_alerts(settings: Settings) -> Iterator[Diagnosis]:
    """It sends nothing. That is for `test-alert`."""
    if not settings.has_alerts:
        return
    outboxes = AlertMemory.read(memory_file(settings.home)).outboxes
    for each in settings.destinations:
        if (outbox := outboxes.get(each.key)) is None:
            detail = f"no alerts service has run with {each.name}"
            yield Diagnosis(
                "Alerts", "warning", detail, "start or restart `triagewatch run alerts`"
            )
        elif outbox.failure:
            detail = f"{each.name} has {len(outbox.waiting):,} waiting: {outbox.failure}"
            yield Diagnosis("Alerts", "failed", detail, "mend it, or its URL")
        else:
            yield Diagnosis("Alerts", "ok", f"{each.name} has taken all that it was sent")
