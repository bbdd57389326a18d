"""The results service's shell: Faust brings predictions, and the receiver acknowledges each."""

import logging
import math
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import NoReturn

from prometheus_client import Counter

from schemas import InputError, Prediction, time_at
from schemas.ehr import EhrMapping
from schemas.ehr.hl7.result import Result, result_of
from streams.delivery.chooser import ANOTHER_MODELS, TOO_OLD, ResultChooser
from streams.delivery.patient_numbers import PatientNumbers
from streams.delivery.receiver import Receiver
from streams.delivery.suggestions import Suggestions
from streams.errors import OutageError
from streams.kafka.partition_reader import PartitionReader
from streams.kafka.topics import Outgoing, Partition, Record
from streams.registry.registry import Registry
from streams.runtime import metrics
from streams.runtime.agent import Service, run_agent
from streams.runtime.backlog import Batching
from streams.runtime.context import ServiceContext

RECALLED_A_PARTITION = 5_000  # what was sent before a restart, so that nothing older follows it
# AR may be for a fault of the receiver, or of one result, which must not hold up the rest.
REJECTED_FOR_SECONDS = 30
QUIET_SECONDS = 600

RESULTS = Counter("triagewatch_results", "Results, by the receiver's answer.", ["outcome"])
ACCEPTED, REFUSED = RESULTS.labels("accepted"), RESULTS.labels("refused")
NOT_SENT = Counter("triagewatch_results_not_sent", "Predictions that gave no result.", ["cause"])

log = logging.getLogger(__name__)


class ResultsService(Service):
    batching = Batching(records=100, seconds=0.02, bytes=1_000_000)

    def __init__(
        self,
        context: ServiceContext,
        chooser: ResultChooser,
        receiver: Receiver,
        mapping: EhrMapping,
    ) -> None:
        self._context, self._chooser, self._receiver = context, chooser, receiver
        self._patients = PatientNumbers(context.broker, context.cluster, mapping)
        self._processing_id = next(iter(mapping.hl7_processing_ids), "P")
        self._reader = PartitionReader(context.broker)
        self._done_to: dict[Partition, int] = {}
        self._first_try = "", 0.0  # of the result that was last rejected
        self._warn_again_at = dict.fromkeys((TOO_OLD, ANOTHER_MODELS), 0.0)
        self._batch: tuple[list[Record], deque[Record]] = [], deque()  # and what is left of it
        context.retry(lambda: self._recall(context.read_to()))

    def handle(self, records: list[Record]) -> None:
        if records is not self._batch[0]:  # or else an outage has cut it short
            self._recall({Partition(r.topic, r.partition): r.offset for r in reversed(records)})
            self._batch = records, deque(records)
        while left := self._batch[1]:
            record = left[0]
            if prediction := _prediction_in(record):
                self._deliver(prediction, record)
                self._chooser.note_done(prediction, record)
            self._done_to[Partition(record.topic, record.partition)] = left.popleft().offset + 1

    def _recall(self, offsets: Mapping[Partition, int]) -> None:
        """What an earlier process, or another worker, dealt with before these offsets."""
        for partition, offset in offsets.items():
            start = max(self._done_to.get(partition, 0), offset - RECALLED_A_PARTITION)
            if start < offset:
                # Kafka may have lost the end.
                end = min(offset, self._context.cluster.ends([partition.topic]).get(partition, 0))
                for record in self._reader.between(partition, start, end):
                    if prediction := _prediction_in(record):
                        self._chooser.note_done(prediction, record)
            self._done_to[partition] = offset

    def _deliver(self, prediction: Prediction, record: Record) -> None:
        chosen = self._chooser.choose(prediction, record, time.time())
        if isinstance(chosen, str):
            NOT_SENT.labels(chosen).inc()
            if time.time() >= self._warn_again_at.get(chosen, math.inf):
                self._warn_again_at[chosen] = time.time() + QUIET_SECONDS
                log.warning("sent no result for a prediction, and perhaps more, as %s", chosen)
            return
        about = prediction.filing, self._patients.of(prediction), time_at(record.time)
        refusal = self._refusal_of(result_of(chosen, *about, self._processing_id))
        if refusal:
            letter = record.dead_letter(f"the receiver refused its result ({refusal})")
            self._context.publish([Outgoing.to(self._context.topics.dead_letters, letter)])
            metrics.DEAD_LETTERS.inc()
        (REFUSED if refusal else ACCEPTED).inc()
        self._context.heartbeat.beat()

    def _refusal_of(self, result: Result) -> str | None:
        if (reply := self._receiver.send(result)).is_accepted:
            return None
        if self._first_try[0] != result.control_id:
            self._first_try = result.control_id, time.monotonic()
        if not reply.is_final and time.monotonic() - self._first_try[1] < REJECTED_FOR_SECONDS:
            raise OutageError(f"{self._receiver}: it answers {reply}")
        log.warning("the receiver refused the result %s (%s)", result.control_id, reply)
        return str(reply)


def _prediction_in(record: Record) -> Prediction | None:
    with suppress(InputError):  # the monitor gives it a dead letter
        return Prediction.decode(record.value)
    return None


def run_results(
    context: ServiceContext,
    registry: Registry,
    receiver: Receiver,
    mapping: EhrMapping,
    max_age: timedelta,
) -> NoReturn:
    context.require_own_home(registry)
    chooser = ResultChooser(Suggestions(registry), max_age)
    service = ResultsService(context, chooser, receiver, mapping)
    metrics.report_on_scrape(lambda: metrics.group_lag(context.role, context.broker))
    log.info("sending to %s%s", receiver, " with TLS" if receiver.tls else "")
    run_agent(context, service)
