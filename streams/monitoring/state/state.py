"""The monitor's stored state, apart from its entries and detectors. Its size is bounded.

Each part says what changes it. Nothing here loads numpy, so `status` is quick.
"""

import math
from collections.abc import Iterable

from msgspec import Struct, field

from schemas import DriftEvent
from streams.kafka.topics import Outgoing, Partition
from streams.monitoring.checks.label_health import LabelHealth
from streams.monitoring.checks.model_health import ModelHealth
from streams.monitoring.drift.model import Approved
from streams.monitoring.join.label_wait import LabelDelays
from streams.monitoring.join.late_senders import LateSenders
from streams.monitoring.join.watermark import Watermark
from streams.monitoring.state.counts import Counts
from streams.monitoring.state.owner import Owner


class Cursor(Struct, array_like=True):
    """The next offset to apply, and the record time up to which the partition has been read."""

    offset: int = 0
    time: float = 0.0


class HeldUp(Struct, frozen=True):
    """The unlabelled referral at the head of the queue."""

    referral_id: str
    predicted_at: float
    until: float | None  # None while the labels' delays are still being learned


class JoinState(Struct):
    """Changed by the classes in `join/`."""

    counts: Counts = field(default_factory=Counts)
    delays: LabelDelays = field(default_factory=LabelDelays)
    watermark: Watermark = field(default_factory=Watermark)
    late_senders: LateSenders = field(default_factory=LateSenders)
    noted: int = 0  # how much of the queue the case mix has seen
    overdue_label_at: float = 0.0  # when one last came for a referral that was still waiting
    caught_up_to: float = 0.0  # the record time up to which nothing is left to do
    held_up: HeldUp | None = None
    wait: float = 0.0  # the usual one, for those who do not have the monitor's settings


class Version(Struct):
    """One model that the monitor has heard of."""

    classes: tuple[str, ...] = ()
    urgency: tuple[str, ...] | None = None
    calibration_cases: int | None = None
    groups: list[str] = []
    retired: bool = False
    is_ours: bool = False
    # Of an outside model: its latest turn among all models', and how often it has followed another.
    last_turn: int | None = None
    last_turn_at: float = 0.0
    returns: int = 0
    max_under_triage: float | None = None
    approved: Approved | None = None


class KnownVersions(Struct):
    """Changed by `Versions` and, for outside models, by `replacements_among`."""

    by_name: dict[str, Version] = {}
    turns: int = 0
    latest: str | None = None  # to have predicted
    last_step: float = 0.0
    # Our own model, by the models topic: the monitor need not have the home folder.
    current: str | None = None
    is_suspended: bool = False


class OpenIncident(Struct):
    opening: bytes  # its first event, as JSON
    progress: bytes = b""  # an `Incident`
    now: bytes = b""  # its opening, with a summary of all that has been judged since


class ModelFindings(Struct):
    judged: int = 0
    checked_to: float | None = None  # when the newest judged referral was received
    # When the first was received, or the one at which an incident last began or ended.
    steady_since: float | None = None
    unlabelled: int = 0
    unchecked: int = 0  # turns since the last that was judged
    label_habit: list[float] = []  # see `missing_labels`
    health: ModelHealth = field(default_factory=ModelHealth)
    incidents: dict[str, OpenIncident] = {}


class Findings(Struct):
    """Changed by `Judging`."""

    counts: Counts = field(default_factory=Counts)
    by_version: dict[str, ModelFindings] = {}

    def of(self, version: str | None) -> ModelFindings:
        return self.by_version.get(version or "") or ModelFindings()

    @property
    def checked(self) -> list[str]:
        return [name for name, found in self.by_version.items() if found.judged]

    def worth(self, version: str) -> float:
        """How much would be lost with it."""
        return math.inf if self.of(version).incidents else self.of(version).judged

    def openings(self, versions: Iterable[str]) -> list[DriftEvent]:
        incidents = (each for name in versions for each in self.of(name).incidents.values())
        return [DriftEvent.decode(incident.opening) for incident in incidents]

    def summary_now(self, opening: DriftEvent) -> str:
        incident = self.of(opening.model_version).incidents[opening.incident_id or ""]
        return DriftEvent.decode(incident.now).summary if incident.now else opening.summary


class State(Struct):
    """The fields that are not parts are changed by `Monitor`."""

    revision: str = ""
    owner: Owner = Owner()
    stepped_at: float = 0.0
    cursors: dict[Partition, Cursor] = {}
    topic_ids: dict[str, str] = {}  # of the topics that the cursors are in
    outbox: list[Outgoing] = []
    dead_letters: int = 0
    join: JoinState = field(default_factory=JoinState)
    versions: KnownVersions = field(default_factory=KnownVersions)
    findings: Findings = field(default_factory=Findings)
    label_health: LabelHealth = field(default_factory=LabelHealth)

    @property
    def clock(self) -> float:
        """The time up to which every partition has been read."""
        return min((cursor.time for cursor in self.cursors.values()), default=0.0)

    @property
    def offsets(self) -> dict[Partition, int]:
        return {partition: cursor.offset for partition, cursor in self.cursors.items()}

    @property
    def counts(self) -> Counts:
        return self.join.counts + self.findings.counts + Counts(dead_letters=self.dead_letters)

    @property
    def serving(self) -> list[str]:
        return [name for name, version in self.versions.by_name.items() if not version.retired]

    @property
    def open_incidents(self) -> list[DriftEvent]:
        return self.findings.openings(self.serving)

    @property
    def open_warnings(self) -> list[DriftEvent]:
        of_models = (self.findings.of(name).health.warnings for name in self.serving)
        every = self.label_health.warnings, *of_models
        return [DriftEvent.decode(event) for each in every for event in each.open.values()]
