"""All that the views show, as it stood at one moment."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from schemas import DeadLetter, DriftEvent
from schemas.events import GateEvidence
from streams.monitoring.answer import Answer, Services, answer_for
from streams.monitoring.history.model_history import RECENT_OUTCOMES, IncidentHistory, ModelHistory
from streams.monitoring.history.timeline import Timeline
from streams.monitoring.notes.notes import Notes
from streams.monitoring.notes.showing import show_terms_in_history, show_terms_in_state
from streams.monitoring.state.state import State
from streams.monitoring.state.store import Store
from streams.registry.audit_log import AuditLog
from streams.registry.registry import Registry
from streams.retraining.candidate_scores import CandidateScoreFiles
from streams.retraining.job import Job, JobFile

MODELS_SHOWN = 20  # live: the latest, and any other with an open incident


@dataclass(frozen=True)
class Pipeline(Services):
    dead_letters: list[DeadLetter] = field(default_factory=list)

    @property
    def causes(self) -> Counter[tuple[str, str]]:
        return Counter((letter.topic, letter.reason) for letter in self.dead_letters)


@dataclass(frozen=True)
class IncidentView:
    version: str
    record: IncidentHistory
    history: ModelHistory
    groups: list[str]  # the names of groups 1, 2 and so on
    is_resolved: bool
    is_retired: bool

    @cached_property
    def events(self) -> list[DriftEvent]:
        return self.record.events

    @property
    def opening(self) -> DriftEvent:
        return self.events[0]

    @property
    def is_open(self) -> bool:
        return not (self.is_resolved or self.is_retired)


@dataclass
class Snapshot:
    at: float  # now; or in a file, its end
    source: str | None = None  # what it is of, unless that is the live site
    state: State = field(default_factory=State)
    histories: dict[str, ModelHistory] = field(default_factory=dict)
    audit_log: AuditLog = field(default_factory=AuditLog)
    records: dict[str, GateEvidence | None] = field(default_factory=dict)
    job: Job | None = None
    pipeline: Pipeline | None = None
    faults: list[str] = field(default_factory=list)  # why parts of it are missing

    def read_monitor(self, store: Store, notes: Notes) -> None:
        self.state = store.state()
        judged = [name for name, found in self.state.findings.by_version.items() if found.judged]
        troubled = [event.model_version for event in self.state.open_incidents]
        shown = {*(judged if self.source else judged[-MODELS_SHOWN:]), *troubled, self.version}
        self.histories = {name: store.history(name) for name in judged if name in shown}
        show_terms_in_state(self.state, notes)
        for history in self.histories.values():
            show_terms_in_history(history, notes)

    def read_registry(self, registry: Registry) -> None:
        self.audit_log, records = registry.audit_log(), CandidateScoreFiles(registry.home)
        self.records = {name: records.read(name).evidence for name in self.candidates}
        self.job = JobFile(registry.home).read().job

    @property
    def version(self) -> str | None:
        """Of the model in use: ours, or else the last that the monitor heard from."""
        return self.audit_log.current or self.state.versions.latest

    @cached_property
    def answer(self) -> Answer:
        return answer_for(self.state, self.at, self.audit_log, self.pipeline, self.faults)

    @property
    def candidates(self) -> list[str]:
        return self.audit_log.having("candidate")

    @cached_property
    def recent(self) -> Timeline:
        history = self.histories.get(self.version or "", ModelHistory())
        return history.timeline.latest(RECENT_OUTCOMES)

    @cached_property
    def incidents(self) -> list[IncidentView]:
        """The open ones, and then the newest."""
        found = []
        for name, history in reversed(self.histories.items()):
            version, still_open = (
                self.state.versions.by_name[name],
                self.state.findings.of(name).incidents,
            )
            for record in reversed(history.incidents):
                ended = record.incident_id not in still_open, version.retired
                found.append(IncidentView(name, record, history, version.groups, *ended))
        return sorted(found, key=lambda incident: not incident.is_open)

    @property
    def open_incidents(self) -> list[IncidentView]:
        return [incident for incident in self.incidents if incident.is_open]
