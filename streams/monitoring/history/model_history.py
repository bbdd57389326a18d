"""What is kept of one model's past for people to look at. Its size is bounded."""

from collections.abc import Collection

import msgspec

from schemas import DriftEvent, Scale
from streams.monitoring.history.tally import Tally
from streams.monitoring.history.timeline import Timeline
from streams.monitoring.state.migrations import STATE_FORMAT

RECENT_OUTCOMES = 500  # over which "now" is measured


class Surprise(msgspec.Struct, array_like=True, frozen=True):
    """A referral whose label the model had thought unlikely."""

    chance: float
    referral_id: str
    predicted: int
    label: int


class IncidentHistory(msgspec.Struct):
    """One incident, with the outcomes before its onset and those since."""

    incident_id: str
    override: int
    steps: list[bytes] = []  # its events, as JSON
    before: Tally = msgspec.field(default_factory=Tally)
    after: Tally = msgspec.field(default_factory=Tally)
    surprises: list[Surprise] = []

    @property
    def events(self) -> list[DriftEvent]:
        return list(map(DriftEvent.decode, self.steps))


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

    @property
    def scale(self) -> Scale:
        return Scale(self.classes, self.urgency)

    @property
    def timeline(self) -> Timeline:
        return Timeline.restore(self.columns)

    def forget(self, referral_ids: Collection[str]) -> None:
        for record in self.incidents:
            record.surprises = [s for s in record.surprises if s.referral_id not in referral_ids]
