"""Every incident that the monitor remembers, with what people have done about it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from schemas import DriftEvent, ModelEvent
from streams.monitoring.history.model_history import IncidentHistory, ModelHistory
from streams.monitoring.notes.notes import Notes
from streams.monitoring.notes.showing import show_terms_in_history
from streams.monitoring.state.state import State
from streams.monitoring.state.store import Store
from streams.registry.audit_log import AuditLog

IncidentStatus = Literal["open", "resolved", "model replaced"]


@dataclass(frozen=True)
class IncidentView:
    version: str
    record: IncidentHistory
    history: ModelHistory
    groups: list[str]  # the names of groups 1, 2 and so on
    status: IncidentStatus
    summary_now: str | None  # of an open one
    acknowledgements: list[ModelEvent]

    @property
    def id(self) -> str:
        return self.record.incident_id

    @cached_property
    def events(self) -> list[DriftEvent]:
        return self.record.events

    @property
    def opening(self) -> DriftEvent:
        return self.events[0]

    @property
    def latest_finding(self) -> DriftEvent:
        """The last to have said whom it touches."""
        return [event for event in self.events if event.level != "resolved"][-1]

    @property
    def summary(self) -> str:
        return self.summary_now or f"At the alarm: {self.latest_finding.summary}"

    @property
    def is_open(self) -> bool:
        return self.status == "open"


def read_histories(store: Store, versions: list[str], notes: Notes) -> dict[str, ModelHistory]:
    """With the words put back, so they must not be stored."""
    histories = {name: store.history(name) for name in versions}
    for history in histories.values():
        show_terms_in_history(history, notes)
    return histories


def incidents_in(
    histories: dict[str, ModelHistory], state: State, audit_log: AuditLog
) -> list[IncidentView]:
    """The open ones, and then the newest."""
    found = []
    for name, history in reversed(histories.items()):
        version, unresolved = state.versions.by_name[name], state.findings.of(name).incidents
        # The log knows of a switch before the monitor does.
        is_replaced = name != audit_log.current if audit_log.stints(name) else version.retired
        for record in reversed(history.incidents):
            kept = unresolved.get(record.incident_id)
            status: IncidentStatus = "model replaced" if is_replaced else "open"
            now = DriftEvent.decode(kept.now).summary if kept and kept.now else None
            notes = audit_log.acknowledgements(record.incident_id)
            status = status if kept else "resolved"
            found.append(IncidentView(name, record, history, version.groups, status, now, notes))
    return sorted(found, key=lambda incident: not incident.is_open)
