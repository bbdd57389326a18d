"""Looks at the site for the alerts service. What it cannot read is a finding, and no fault."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from kafka.errors import AuthorizationError, KafkaError
from redis import RedisError

from schemas import DriftEvent, InputError, ModelEvent
from streams.alerts import conditions
from streams.alerts.conditions import STUCK_SECONDS, AlertCondition
from streams.alerts.memory import AlertMemory
from streams.home.check import check_home, sentence
from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker
from streams.kafka.dead_letters import has_dead_letters
from streams.kafka.lag import lag_of
from streams.kafka.partition_reader import PartitionReader
from streams.kafka.topics import Partition
from streams.monitoring.answer import Services, answer_for
from streams.monitoring.state.redis_connection import RedisConnection
from streams.monitoring.state.state import State
from streams.registry.audit_log import AuditLog
from streams.registry.models_topic import ModelsTopic
from streams.status import read_services

log = logging.getLogger(__name__)


@dataclass
class Sighting:
    conditions: list[AlertCondition] = field(default_factory=list)
    audit_log: AuditLog = field(default_factory=AuditLog)
    still_open: set[str] | None = None  # the incidents and warnings, if the monitor can say


@dataclass
class Observer:
    broker: Broker
    redis: RedisConnection
    home: Path
    retention: timedelta
    explain: Callable[[Exception], str]

    def __post_init__(self) -> None:
        self._kafka: tuple[Cluster, ModelsTopic] | None = None
        self._moved: dict[str, tuple[dict[Partition, int], float]] = {}
        self.kafka_fault: str | None = None

    def new_events(self, memory: AlertMemory) -> list[tuple[DriftEvent, float]]:
        """With their records' times. It moves the memory's offsets past them."""
        try:
            events, self.kafka_fault = self._read_drift(memory), None
        except (KafkaError, InputError) as error:
            self._lose_kafka(error)
            return []
        return events

    def look(self, now: float) -> Sighting:
        found, faults, state = Sighting(), [], State()
        services: Services | None = None
        announced: Sequence[ModelEvent] | None = None
        try:
            state = self.redis.state()
        except (RedisError, InputError) as error:
            faults.append(sentence(self.explain(error)))
        try:
            if self._kafka and not self.kafka_fault:
                cluster, models = self._kafka
                services, announced = (
                    read_services(self.broker, cluster, state, ["monitor"]),
                    models.steps(),
                )
                found.conditions += self._pipeline(cluster, now)
        except KafkaError as error:
            self._lose_kafka(error)
        faults += [self.kafka_fault] if self.kafka_fault else []
        home = check_home(self.home, self.broker.prefix, announced, state)
        found.audit_log = home.audit_log if home.audit_log.steps else AuditLog.of(announced or ())
        answer = answer_for(state, now, found.audit_log, services, faults + home.faults)
        found.conditions += [*conditions.of_answer(answer), conditions.of_archive(home.warnings)]
        found.conditions += conditions.of_models(found.audit_log) if found.audit_log.steps else ()
        if state.stepped_at:
            found.still_open = {
                each.incident_id or "" for each in answer.incidents + state.open_warnings
            }
        return found

    def _read_drift(self, memory: AlertMemory) -> list[tuple[DriftEvent, float]]:
        if self._kafka is None:
            cluster = Cluster(self.broker)
            self._kafka = cluster, ModelsTopic(self.broker, cluster)
        cluster, topic = self._kafka[0], self.broker.topics.drift
        ids = cluster.topic_ids([topic]) or cluster.provide([topic], self.retention)
        starts = memory.offsets if ids.get(topic) == memory.drift_topic_id else {}
        ends, events = cluster.ends([topic]), []
        with closing(PartitionReader(self.broker)) as reader:
            for partition, end in ends.items():
                start = starts.get(partition.number, 0)
                if start != end:
                    first = cluster.beginnings([topic]).get(partition, 0)
                    # If Kafka has lost the end, all is read again, and the ids turn repeats away.
                    for record in reader.between(
                        partition, start if first <= start < end else first, end
                    ):
                        with suppress(InputError):  # the retraining worker gives it a dead letter
                            events.append((DriftEvent.decode(record.value), record.time))
        memory.drift_topic_id = ids.get(topic)
        memory.offsets = {partition.number: end for partition, end in ends.items()}
        return events

    def _pipeline(self, cluster: Cluster, now: float) -> Iterator[AlertCondition]:
        """As far as this Kafka user may see it."""
        with suppress(AuthorizationError):
            yield conditions.of_dead_letters(has_dead_letters(self.broker, cluster, self.home))
        for role in ("inference", "results"):
            with suppress(AuthorizationError):
                if not ((offsets := cluster.committed(role)) or cluster.has_members(role)):
                    continue
                lag = lag_of(role, offsets, cluster, self.broker)
                before, since = self._moved.setdefault(role, (offsets, now))
                if not lag or offsets != before:
                    self._moved[role], since = (offsets, now), now
                # Moving is not enough to end it, as results that grow too old are passed over.
                if not lag or now - since >= STUCK_SECONDS:
                    yield conditions.of_service(role, lag)

    def _lose_kafka(self, error: Exception) -> None:
        if (fault := sentence(self.explain(error))) != self.kafka_fault:
            log.warning("%s", fault)
        self.kafka_fault = fault
