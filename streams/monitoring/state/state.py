"""The monitor's stored state, apart from its entries and detectors. Its size is bounded."""

import msgspec

from streams.kafka.topics import Outgoing
from streams.monitoring.checks.label_health import LabelHealth
from streams.monitoring.join.arrivals import Arrivals
from streams.monitoring.join.label_wait import LabelDelays
from streams.monitoring.state.summary import StateSummary


class State(StateSummary):
    revision: str = ""
    topic_ids: dict[str, str] = {}  # of the topics that the cursors are in
    patience: LabelDelays = msgspec.field(default_factory=LabelDelays)
    arrivals: Arrivals = msgspec.field(default_factory=Arrivals)
    supply: LabelHealth = msgspec.field(default_factory=LabelHealth)
    last_model_step: float = 0.0
    outbox: list[Outgoing] = []
