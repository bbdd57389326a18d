"""The inference service's shell: Faust brings referrals, and predictions are published."""

import time

from prometheus_client import Counter, Histogram

from streams.inference.predictor import Predictor
from streams.inference.rules import InferenceRules
from streams.kafka.topics import Outgoing, Record
from streams.registry.announcer import Announcer
from streams.registry.registry import Registry
from streams.runtime import metrics
from streams.runtime.agent import Batching, run_agent
from streams.runtime.context import ServiceContext

LATENCY = Histogram(
    "triagewatch_prediction_latency_seconds",
    "From a referral's Kafka record to its prediction's being in Kafka.",
    buckets=(0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 10, 60, 600),
)
UNANSWERED = Counter("triagewatch_manual_triage", "Referrals that the model could not answer.")


class InferenceService:
    batching = Batching(records=1024, seconds=0.02, bytes=200_000)  # 60 long notes: a few seconds

    def __init__(self, context: ServiceContext, registry: Registry, rules: InferenceRules) -> None:
        self._topics, self._publish = context.topics, context.publish
        self._announcer = Announcer(registry, context.topics.models, context.publish)
        self._predictor = Predictor(registry, rules)

    def handle(self, records: list[Record]) -> None:
        predictions, labels, dead_letters = self._predictor.answer(records)
        self._publish(
            [Outgoing.to(self._topics.predictions, prediction) for prediction in predictions]
            + [Outgoing.to(self._topics.labels, label, at) for label, at in labels]
            + [Outgoing.to(self._topics.dead_letters, letter) for letter in dead_letters]
        )
        now = time.time()
        for record in records:
            LATENCY.observe(max(0, now - record.time))
        UNANSWERED.inc(sum(bool(each.needs_manual_triage) for each in predictions))
        metrics.DEAD_LETTERS.inc(len(dead_letters))

    def tick(self) -> bool:
        self._predictor.follow_registry()
        self._announcer.announce()
        return False


def run_inference(context: ServiceContext, registry: Registry, rules: InferenceRules) -> None:
    registry.audit_log()  # a damaged audit log is better reported now than in the first batch
    metrics.report_on_scrape(lambda: metrics.group_lag(context.role, context.broker))
    metrics.report_on_scrape(lambda: metrics.model_statuses(registry))
    run_agent(context, InferenceService(context, registry, rules))
