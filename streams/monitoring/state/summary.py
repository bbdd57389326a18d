"""The part of the monitor's state that others read. It loads no numpy, so `status` is quick."""

import msgspec

from schemas import DriftEvent
from streams.kafka.topics import Partition
from streams.monitoring.checks.model_health import ModelHealth
from streams.monitoring.checks.warnings import Warnings
from streams.monitoring.state.counts import Counts


class Cursor(msgspec.Struct, array_like=True):
    """The next offset to apply, and the record time up to which the partition has been read."""

    offset: int = 0
    time: float = 0.0


class Version(msgspec.Struct):
    """One model that the monitor has heard of."""

    classes: tuple[str, ...] = ()
    urgency: tuple[str, ...] | None = None
    calibration_cases: int | None = None
    groups: list[str] = []
    judged: int = 0
    vitals: ModelHealth = msgspec.field(default_factory=ModelHealth)
    retired: bool = False
    # The event that opened each open incident, as JSON, by incident id.
    incidents: dict[str, bytes] = {}


class HeldUp(msgspec.Struct, frozen=True):
    """The unlabelled referral at the head of the queue."""

    referral_id: str
    predicted_at: float
    until: float | None  # None while the labels' delays are still being learned


class StateSummary(msgspec.Struct):
    stepped_at: float = 0.0
    cursors: dict[Partition, Cursor] = {}
    counts: Counts = msgspec.field(default_factory=Counts)
    versions: dict[str, Version] = {}
    notices: Warnings = msgspec.field(default_factory=Warnings)
    latest_version: str | None = None
    held_up: HeldUp | None = None

    @property
    def clock(self) -> float:
        """The time up to which every partition has been read."""
        return min((cursor.time for cursor in self.cursors.values()), default=0.0)

    @property
    def offsets(self) -> dict[Partition, int]:
        return {partition: cursor.offset for partition, cursor in self.cursors.items()}

    @property
    def serving(self) -> dict[str, Version]:
        return {name: version for name, version in self.versions.items() if not version.retired}

    @property
    def open_incidents(self) -> list[DriftEvent]:
        openings = (e for version in self.serving.values() for e in version.incidents.values())
        return list(map(DriftEvent.decode, openings))

    @property
    def open_warnings(self) -> list[DriftEvent]:
        notices = [self.notices, *(version.vitals.notices for version in self.serving.values())]
        return [DriftEvent.decode(event) for each in notices for event in each.open.values()]
