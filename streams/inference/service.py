"""The inference service's shell: Faust brings referrals, and predictions are published."""

import logging
import time

from kafka.errors import InvalidTimestampError
from prometheus_client import Counter, Histogram

from schemas import Label
from schemas.ehr import ids_in
from streams.inference.predictor import Predictor
from streams.inference.rules import InferenceRules
from streams.intake.counts import count_unused
from streams.intake.topic_source import TopicSource
from streams.kafka.topics import Outgoing, Record
from streams.registry.registry import Registry
from streams.runtime import metrics
from streams.runtime.agent import Service, run_agent
from streams.runtime.backlog import Batching
from streams.runtime.context import ServiceContext

# A short note goes ahead of a long one, and that ahead of one with letters attached.
RECORD_SIZES = (1_500, 6_000, 24_000, 96_000)

LATENCY = Histogram(
    "triagewatch_prediction_latency_seconds",
    "From a referral's Kafka record to its prediction's being in Kafka.",
    buckets=(0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 10, 60, 600),
)
UNANSWERED = Counter("triagewatch_manual_triage", "Referrals that the model could not answer.")

log = logging.getLogger(__name__)


class InferenceService(Service):
    def __init__(self, context: ServiceContext, registry: Registry, rules: InferenceRules) -> None:
        self._topics, self._publish = context.topics, context.publish
        self._announcer = context.announcer(registry)
        self._predictor = Predictor(
            registry, rules, TopicSource(context), self._announcer.audit_log
        )
        self.batching = Batching(
            records=1024,
            seconds=0.002,  # under load, a batch gathers while the last is classified
            bytes=200_000,
            sizes=RECORD_SIZES,
            keys_of=lambda record: ids_in(record.value, rules.mapping),
        )

    def handle(self, records: list[Record]) -> None:
        predictions, read = self._predictor.answer(records)
        self._publish(
            [Outgoing.to(self._topics.predictions, prediction) for prediction in predictions]
            + [Outgoing.to(self._topics.dead_letters, letter) for letter in read.dead_letters]
        )
        self._pass_on(read.labels)
        now = time.time()
        for record in records:
            LATENCY.observe(max(0, now - record.time))
        UNANSWERED.inc(sum(bool(each.needs_manual_triage) for each in predictions))
        metrics.DEAD_LETTERS.inc(len(read.dead_letters))
        count_unused(read.left_out, read.lost)

    def tick(self) -> bool:
        self._announcer.announce()
        self._predictor.follow_registry()
        return False

    def _pass_on(self, labels: list[tuple[Label, float]]) -> None:
        """Each has its record's time. If the topic refuses one so old, `labelled_at` has it."""
        topic = self._topics.labels
        try:
            self._publish([Outgoing.to(topic, label, at) for label, at in labels])
        except InvalidTimestampError:
            log.warning(
                "%s refuses old timestamps; `triagewatch doctor` says how to mend that", topic
            )
            self._publish([Outgoing.to(topic, label.dated_by(at)) for label, at in labels])


def run_inference(context: ServiceContext, registry: Registry, rules: InferenceRules) -> None:
    metrics.report_on_scrape(lambda: metrics.group_lag(context.role, context.broker))
    metrics.report_on_scrape(lambda: metrics.model_statuses(registry))
    run_agent(context, InferenceService(context, registry, rules))
