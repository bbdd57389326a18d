"""The monitor's stored state, apart from its entries and detectors. Its size is bounded."""

import msgspec

from streams.kafka.topics import Outgoing
from streams.monitoring.checks.label_health import Supply
from streams.monitoring.join.arrivals import Arrivals
from streams.monitoring.join.label_wait import Patience
from streams.monitoring.state.summary import Findings


class State(Findings):
    revision: str = ""
    topic_ids: dict[str, str] = {}  # of the topics that the cursors are in
    patience: Patience = msgspec.field(default_factory=Patience)
    arrivals: Arrivals = msgspec.field(default_factory=Arrivals)
    supply: Supply = msgspec.field(default_factory=Supply)
    last_model_step: float = 0.0
    outbox: list[Outgoing] = []
