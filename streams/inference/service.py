"""The inference service's shell: Faust brings referrals, and predictions are published."""

from collections.abc import Sequence

from streams.agent import run_agent
from streams.announcer import announce_steps
from streams.broker import Broker, Publisher
from streams.heartbeat import Heartbeat
from streams.inference.rules import InferenceRules
from streams.inference.triage import Triage
from streams.outages import outlast_outages
from streams.registry import Registry
from streams.topics import Outgoing, Record

BATCH_SIZE = 256
BATCH_SECONDS = 0.02


class InferenceService:
    def __init__(self, broker: Broker, registry: Registry, rules: InferenceRules) -> None:
        self.topics: Sequence[str] = [broker.topics.referrals]
        self._outputs, self._registry = broker.topics, registry
        self._publish = Publisher(broker).publish
        self._triage = Triage(registry, rules)

    def handle(self, records: list[Record]) -> None:
        predictions, dead_letters = self._triage.answer(records)
        self._publish(
            [Outgoing.to(self._outputs.predictions, prediction) for prediction in predictions]
            + [Outgoing.to(self._outputs.dead_letters, letter) for letter in dead_letters]
        )

    def tick(self) -> bool:
        self._triage.follow_registry()
        announce_steps(self._registry, self._outputs.models, self._publish)
        return False


def run_inference(
    broker: Broker, registry: Registry, rules: InferenceRules, heartbeat: Heartbeat
) -> None:
    registry.ledger()  # a damaged audit log is better reported now than in the first batch
    service = outlast_outages(InferenceService, broker, registry, rules)
    run_agent("inference", broker, service, heartbeat, BATCH_SIZE, BATCH_SECONDS)
