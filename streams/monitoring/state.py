"""The monitor's stored state, apart from its entries and detectors. Its size is bounded."""

import msgspec

from streams.monitoring.arrivals import Arrivals
from streams.monitoring.findings import Findings
from streams.monitoring.patience import Patience
from streams.monitoring.supply import Supply
from streams.topics import Outgoing


class State(Findings):
    revision: str = ""
    topic_ids: dict[str, str] = {}  # of the topics that the cursors are in
    patience: Patience = msgspec.field(default_factory=Patience)
    arrivals: Arrivals = msgspec.field(default_factory=Arrivals)
    supply: Supply = msgspec.field(default_factory=Supply)
    last_model_step: float = 0.0
    outbox: list[Outgoing] = []
