"""All that the views show, as it stood at one moment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from schemas import InputError, ModelEvent
from schemas.events import GateEvidence
from streams.decisions.cautions import Caution, cautions_for
from streams.decisions.incident_list import IncidentView, incidents_in, read_histories
from streams.home.check import HomeCheck, check_home, sentence
from streams.monitoring.answer import Answer, Services, answer_for
from streams.monitoring.history.model_history import RECENT_OUTCOMES, HarmWarning, ModelHistory
from streams.monitoring.history.timeline import Timeline
from streams.monitoring.notes.notes import Notes
from streams.monitoring.notes.showing import show_terms_in_state
from streams.monitoring.state.state import State
from streams.monitoring.state.store import Store
from streams.registry.audit_log import AuditLog
from streams.registry.registry import Registry
from streams.retraining.candidate_scores import CandidateScoreFiles
from streams.retraining.job import Job, JobFile

MODELS_SHOWN = 20  # live: the latest, and any other with an open incident


@dataclass(frozen=True)
class Pipeline(Services):
    dead_letters: Counter[tuple[str, str]] = field(default_factory=Counter)  # by topic and cause
    unread_letters: int = 0
    announced: list[ModelEvent] | None = None


@dataclass
class Snapshot:
    at: float  # now; or in a file, its end
    source: str | None = None  # what it is of, unless that is the live site
    state: State = field(default_factory=State)
    histories: dict[str, ModelHistory] = field(default_factory=dict)
    home: HomeCheck = field(default_factory=HomeCheck)
    records: dict[str, GateEvidence | None] = field(default_factory=dict)
    job: Job | None = None
    pipeline: Pipeline | None = None
    monitor_fault: str | None = None
    store: Store | None = None
    notes: Notes = field(default_factory=Notes)
    registry: Registry | None = None

    def read_monitor(self, store: Store, notes: Notes) -> None:
        self.state, self.store, self.notes = (state := store.state()), store, notes
        checked = state.findings.checked
        troubled = [event.model_version for event in state.open_incidents]
        latest = checked if self.source else checked[-MODELS_SHOWN:]
        shown = {*latest, *troubled, state.versions.current, state.versions.latest}
        self.histories = read_histories(store, [name for name in checked if name in shown], notes)
        show_terms_in_state(state, notes, {*state.serving, *self.histories})

    def read_registry(
        self, registry: Registry, prefix: str | None = None, announced: Sequence[ModelEvent] = ()
    ) -> None:
        """After the monitor, whose state says which site it is of."""
        self.registry, self.home = (
            registry,
            check_home(registry.home, prefix, announced, self.state),
        )
        try:
            files = CandidateScoreFiles(registry.home)
            self.records = {name: files.read(name).evidence for name in self.audit_log.statuses}
            self.job = JobFile(registry.home).read().job
        except (InputError, OSError) as fault:
            self.home.warnings.append(sentence(f"retraining is held up: {fault}"))

    @property
    def audit_log(self) -> AuditLog:
        return self.home.audit_log

    @property
    def faults(self) -> list[str]:
        """Why parts of it are missing."""
        return [*self.home.faults, *filter(None, [self.monitor_fault])]

    @property
    def findings(self) -> State | None:
        return None if self.monitor_fault else self.state

    @property
    def version(self) -> str | None:
        """Of the model in use: ours, or else the last that the monitor heard from."""
        return self.audit_log.current or self.state.versions.latest

    @cached_property
    def answer(self) -> Answer:
        about = self.audit_log, self.pipeline, self.faults, self.home.warnings
        return answer_for(self.state, self.at, *about)

    @property
    def candidates(self) -> list[str]:
        return self.audit_log.having("candidate")

    @property
    def earlier_models(self) -> list[str]:
        """Less those that have been pruned, which cannot come back."""
        pruned = {s.model_version for s in self.audit_log.steps if s.action == "pruned"}
        gone = {
            name for name in pruned if self.registry and not self.registry.folder(name).exists()
        }
        return [name for name in self.audit_log.earlier_models if name not in gone]

    def cautions(self, version: str) -> list[Caution]:
        assert self.registry
        return cautions_for(version, self.audit_log, self.registry, self.findings)

    def latest_of(self, version: str | None) -> Timeline:
        history = self.histories.get(version or "")
        if history is None and version and self.store and self.state.findings.of(version).judged:
            history = self.store.history(version)
        return (history or ModelHistory()).timeline.latest(RECENT_OUTCOMES)

    @cached_property
    def recent(self) -> Timeline:
        return self.latest_of(self.version)

    @cached_property
    def incidents(self) -> list[IncidentView]:
        return incidents_in(self.histories, self.state, self.audit_log)

    @property
    def harm_warnings(self) -> list[HarmWarning]:
        return [each for history in self.histories.values() for each in history.harm_warnings]

    @property
    def open_incidents(self) -> list[IncidentView]:
        """In the order in which the answer gives them."""
        places = {event.incident_id: n for n, event in enumerate(self.answer.incidents)}
        found = (incident for incident in self.incidents if incident.is_open)
        return sorted(found, key=lambda incident: places.get(incident.id, len(places)))
