"""Decides what people are told, and that it is once. It knows no Kafka, Apprise or clock."""

from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta

from schemas import DriftEvent
from streams.alerts.conditions import AlertCondition
from streams.alerts.memory import Alert, AlertMemory, OpenSubject
from streams.alerts.wording import alert_of, ending_of, reminder_of
from streams.registry.audit_log import AuditLog
from streams.times import DAY

EVENTS_REMEMBERED = 10_000  # a monitor that is rebuilt raises months of them again
MAX_WAITING = 200  # for a destination that has long been down. The oldest go first.


class AlertTracker:
    def __init__(self, memory: AlertMemory, reminder: timedelta) -> None:
        self._memory, self._reminder = memory, reminder.total_seconds()
        self._changing_since: dict[str, float] = {}

    def note_history(
        self, events: Sequence[DriftEvent], still_open: Collection[str] | None, now: float
    ) -> None:
        """From before the first start. Not what is over, or old and unknown to the monitor."""
        last_of = {_subject_of(event): event for event in self._unseen(events)}
        for subject, last in last_of.items():
            is_recent = now - last.raised_at.timestamp() < DAY
            may_be_open = (
                subject in still_open if still_open is not None else last.kind != "virtual"
            )
            if last.level != "resolved" and (is_recent or may_be_open):
                own = (each for each in reversed(events) if _subject_of(each) == subject)
                self._note(next((each for each in own if each.level == "drift"), last), now)

    def note_events(self, events: Sequence[DriftEvent], now: float) -> None:
        for event in self._unseen(events):
            self._note(event, now)

    def note_conditions(self, conditions: Iterable[AlertCondition], now: float) -> None:
        """One that is not given could not be checked, and so neither begins nor ends."""
        for alert, holds, ending, settles_in, is_repeated in conditions:
            known = self._memory.open.get(alert.subject)
            if holds == bool(known):
                self._changing_since.pop(alert.subject, None)
                if known and is_repeated:
                    self._remind(known, alert, max(self._reminder, DAY), now)
            elif now - self._changing_since.setdefault(alert.subject, now) >= settles_in:
                del self._changing_since[alert.subject]
                if holds:
                    self._open(alert, now, now)
                else:
                    del self._memory.open[alert.subject]
                    self._tell([ending_of(alert, ending)] if ending else [])

    def remind_of_incidents(
        self, still_open: Collection[str], audit_log: AuditLog, now: float
    ) -> None:
        """An acknowledgement from before a rollback opened one again does not count."""
        for subject, known in self._memory.open.items():
            if subject in still_open and known.opening.severity == "failure":
                noted = (step.at.timestamp() for step in audit_log.acknowledgements(subject))
                if not any(at >= known.opened_at for at in noted):
                    self._remind(known, known.opening, self._reminder, now)

    def _unseen(self, events: Sequence[DriftEvent]) -> list[DriftEvent]:
        if not events:  # as in nearly every step
            return []
        seen = set(self._memory.events_seen)
        new = {each.event_id: each for each in events if each.event_id not in seen}
        self._memory.events_seen = [*self._memory.events_seen, *new][-EVENTS_REMEMBERED:]
        return [each for each in new.values() if each.scope == "incident"]

    def _note(self, event: DriftEvent, now: float) -> None:
        subject = _subject_of(event)
        known = self._memory.open.get(subject)
        alert = alert_of(event, subject, known.opening if known else None)
        if event.level == "resolved":
            self._tell([alert] if self._memory.open.pop(subject, None) else [])
        elif event.kind == "virtual" or (
            known and event.level == "warning"
        ):  # the first has no end
            self._tell([alert])
        elif not known or known.opening.severity != alert.severity:
            self._open(alert, min(event.raised_at.timestamp(), now), now)

    def _open(self, alert: Alert, opened_at: float, now: float) -> None:
        self._memory.open[alert.subject] = OpenSubject(
            opening=alert, opened_at=opened_at, told_at=now
        )
        self._tell([alert])

    def _remind(self, known: OpenSubject, alert: Alert, every: float, now: float) -> None:
        """Not where an alert about it is still undelivered."""
        if now - known.told_at >= every:
            known.told_at, reminder = now, reminder_of(alert, now - known.opened_at)
            for outbox in self._memory.outboxes.values():
                if all(each.subject != reminder.subject for each in outbox.waiting):
                    outbox.waiting.append(reminder)

    def _tell(self, alerts: list[Alert]) -> None:
        for outbox in self._memory.outboxes.values():
            outbox.waiting = [*outbox.waiting, *alerts][-MAX_WAITING:]


def _subject_of(event: DriftEvent) -> str:
    return event.incident_id or event.event_id
