"""Reads the steps that have been announced."""

import time
from contextlib import closing, suppress

from kafka.errors import TopicAuthorizationFailedError

from schemas import InputError, ModelEvent
from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker
from streams.kafka.partition_reader import PartitionReader
from streams.kafka.topics import Partition
from streams.registry.announced import own_steps

# Retention may empty the topic, which does not move its end.
REREAD_SECONDS = 60


class ModelsTopic:
    def __init__(self, broker: Broker, cluster: Cluster) -> None:
        self._broker, self._cluster = broker, cluster
        self._steps: list[ModelEvent] | None = None
        self._ends: dict[Partition, int] | None = None
        self._read_at = 0.0

    def steps(self) -> list[ModelEvent] | None:
        """None if this Kafka user may not read them."""
        ends, now = self._cluster.ends([self._broker.topics.models]), time.monotonic()
        if ends != self._ends or now - self._read_at > REREAD_SECONDS:
            try:
                self._steps = own_steps(self._read(ends))
            except TopicAuthorizationFailedError:
                self._steps = None
            self._ends, self._read_at = ends, now
        return self._steps

    def _read(self, ends: dict[Partition, int]) -> list[ModelEvent]:
        steps, starts = [], self._cluster.beginnings([self._broker.topics.models])
        with closing(PartitionReader(self._broker)) as reader:
            for partition, end in ends.items():
                for record in reader.between(partition, starts.get(partition, 0), end):
                    with suppress(InputError):  # the monitor gives it a dead letter
                        steps.append(ModelEvent.decode(record.value))
        return steps
