"""All that the views show, as it stood at one moment."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from schemas import DeadLetter, DriftEvent
from schemas.events import GateEvidence
from streams.monitoring.history.model_history import RECENT_OUTCOMES, IncidentHistory, ModelHistory
from streams.monitoring.history.timeline import Timeline
from streams.monitoring.state.state import State
from streams.monitoring.state.store import Store
from streams.registry.audit_log import AuditLog
from streams.registry.registry import Registry
from streams.retraining.candidate_scores import CandidateScoreFiles
from streams.retraining.job import Job, JobFile

MODELS_SHOWN = 20  # live: the latest, and any other with an open incident


@dataclass(frozen=True)
class Pipeline:
    """What Kafka says. Only a live site has one."""

    lags: dict[str, int | None] = field(default_factory=dict)  # None if it has never run
    dead_letters: list[DeadLetter] = field(default_factory=list)
    stopped: list[str] = field(default_factory=list)  # services with no worker in their group
    fault: str | None = None

    @property
    def causes(self) -> Counter[tuple[str, str]]:
        return Counter((letter.topic, letter.reason) for letter in self.dead_letters)


@dataclass(frozen=True)
class IncidentView:
    version: str
    dossier: IncidentHistory
    chronicle: ModelHistory
    groups: list[str]  # the names of groups 1, 2 and so on
    is_retired: bool

    @cached_property
    def events(self) -> list[DriftEvent]:
        return self.dossier.events

    @property
    def opening(self) -> DriftEvent:
        return self.events[0]

    @property
    def is_open(self) -> bool:
        return self.dossier.is_open and not self.is_retired


@dataclass
class Snapshot:
    at: float  # now; or in a file, its end
    source: str | None = None  # what it is of, unless that is the live site
    state: State = field(default_factory=State)
    chronicles: dict[str, ModelHistory] = field(default_factory=dict)
    audit_log: AuditLog = field(default_factory=AuditLog)
    records: dict[str, GateEvidence | None] = field(default_factory=dict)
    job: Job | None = None
    pipeline: Pipeline | None = None
    faults: list[str] = field(default_factory=list)  # why parts of it are missing

    def read_monitor(self, store: Store) -> None:
        self.state = store.state()
        judged = [name for name, version in self.state.versions.items() if version.judged]
        troubled = [name for name, version in self.state.serving.items() if version.incidents]
        shown = {*(judged if self.source else judged[-MODELS_SHOWN:]), *troubled, self.version}
        self.chronicles = {name: store.chronicle(name) for name in judged if name in shown}

    def read_registry(self, registry: Registry) -> None:
        self.audit_log, records = registry.audit_log(), CandidateScoreFiles(registry.home)
        self.records = {name: records.read(name).evidence for name in self.candidates}
        self.job = JobFile(registry.home).read().job

    @property
    def version(self) -> str | None:
        """Of the model in use: ours, or else the last that the monitor heard from."""
        return self.audit_log.current or self.state.latest_version

    @property
    def candidates(self) -> list[str]:
        return self.audit_log.having("candidate")

    @cached_property
    def recent(self) -> Timeline:
        chronicle = self.chronicles.get(self.version or "", ModelHistory())
        return chronicle.timeline.latest(RECENT_OUTCOMES)

    @cached_property
    def incidents(self) -> list[IncidentView]:
        """The open ones, and then the newest."""
        versions = self.state.versions
        found = [
            IncidentView(name, dossier, chronicle, versions[name].groups, versions[name].retired)
            for name, chronicle in reversed(self.chronicles.items())
            for dossier in reversed(chronicle.dossiers)
        ]
        return sorted(found, key=lambda incident: not incident.is_open)

    @property
    def open_incidents(self) -> list[IncidentView]:
        return [incident for incident in self.incidents if incident.is_open]
