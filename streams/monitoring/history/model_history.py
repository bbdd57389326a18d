"""What is kept of one model's past for people to look at. Its size is bounded."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec

from classifier.evaluation.under_triage import levels_under
from detectors.cohorts.affected import Cohort
from schemas import DriftEvent, Scale
from streams.monitoring.drift.totals import Totals
from streams.monitoring.history.tally import Tally
from streams.monitoring.history.timeline import Timeline
from streams.monitoring.state.migrations import STATE_FORMAT

RECENT_OUTCOMES = 500  # over which "now" is measured
MAX_HARM_EVENTS = 60


class Surprise(msgspec.Struct, array_like=True, frozen=True):
    """A referral whose label the model had thought unlikely."""

    chance: float
    referral_id: str
    predicted: int  # the level that was shown
    label: int


def worst_first(surprises: Iterable[Surprise], scale: Scale) -> list[Surprise]:
    """By how far they were under-triaged, then by how urgent they were, then the least expected."""

    def place(each: Surprise) -> tuple[int, int, float]:
        levels = max(0, int(levels_under(scale, each.predicted, each.label)))
        return -levels, scale.ranks[each.label] if scale.ranks and levels else 0, each.chance

    return sorted(surprises, key=place)


class Affected(msgspec.Struct):
    """The outcomes that an incident touches, from the position `onset` on."""

    cohort: Cohort
    onset: int
    received_at: float
    totals: Totals
    # Unless it touches everyone.
    before: Tally | None = None
    after: Tally | None = None
    worst: list[Surprise] = []  # under-triaged by two levels or more, whatever the override


class IncidentHistory(msgspec.Struct):
    """One incident, with the outcomes before its onset and those since."""

    incident_id: str
    override: int
    steps: list[bytes] = []  # its events, as JSON
    before: Tally = msgspec.field(default_factory=Tally)
    after: Tally = msgspec.field(default_factory=Tally)
    surprises: list[Surprise] = []
    affected: Affected | None = None  # None if an earlier release was the last to write it

    @property
    def events(self) -> list[DriftEvent]:
        return list(map(DriftEvent.decode, self.steps))


class HarmWarning(NamedTuple):
    opening: DriftEvent
    ending: DriftEvent | None


class BaselineBlock(msgspec.Struct):
    end: int  # the position of its last outcome
    tally: Tally = msgspec.field(default_factory=Tally)

    @property
    def outcomes(self) -> int:
        return self.tally.overall.outcomes if self.tally.overall else 0


class ModelHistory(msgspec.Struct):
    format: int = STATE_FORMAT
    classes: tuple[str, ...] = ()
    urgency: tuple[str, ...] | None = None
    confidence_only: bool = False
    columns: dict[str, bytes] = {}  # of the timeline
    incidents: list[IncidentHistory] = []
    baseline: list[BaselineBlock] = []
    harm: list[bytes] = []  # its latest warnings about harm and their ends, as JSON

    @property
    def scale(self) -> Scale:
        return Scale(self.classes, self.urgency)

    @property
    def timeline(self) -> Timeline:
        return Timeline.restore(self.columns)

    @property
    def harm_warnings(self) -> list[HarmWarning]:
        events = list(map(DriftEvent.decode, self.harm))
        ends = {event.incident_id: event for event in events if event.level == "resolved"}
        return [HarmWarning(e, ends.get(e.incident_id)) for e in events if e.level == "warning"]

    def note_harm(self, event: DriftEvent) -> None:
        self.harm = [*self.harm, event.to_store()][-MAX_HARM_EVENTS:]

    def forget(self, referral_ids: Collection[str]) -> None:
        for record in self.incidents:
            for listed in (record.surprises, record.affected.worst if record.affected else []):
                listed[:] = [each for each in listed if each.referral_id not in referral_ids]
