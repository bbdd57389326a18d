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
RETENTION_CHECK_SECONDS = 60


class ModelsTopic:
    def __init__(self, broker: Broker, cluster: Cluster) -> None:
        self._broker, self._cluster = broker, cluster
        self._steps: list[ModelEvent] | None = None
        self._ends: dict[Partition, int] | None = None
        self._starts: dict[Partition, int] = {}
        self._asked_at = 0.0

    def steps(self) -> list[ModelEvent] | None:
        """None if this Kafka user may not read them."""
        topic = [self._broker.topics.models]
        ends, now = self._cluster.ends(topic), time.monotonic()
        if ends != self._ends or now - self._asked_at > RETENTION_CHECK_SECONDS:
            starts = self._cluster.beginnings(topic)
            if (starts, ends) != (self._starts, self._ends) or self._steps is None:
                self._steps = self._read(starts, ends)
            self._starts, self._ends, self._asked_at = starts, ends, now
        return self._steps

    def _read(
        self, starts: dict[Partition, int], ends: dict[Partition, int]
    ) -> list[ModelEvent] | None:
        steps = []
        with (
            suppress(TopicAuthorizationFailedError),
            closing(PartitionReader(self._broker)) as reader,
        ):
            for partition, end in ends.items():
                for record in reader.between(partition, starts.get(partition, 0), end):
                    with suppress(InputError):  # the monitor gives it a dead letter
                        steps.append(ModelEvent.decode(record.value))
            return own_steps(steps)
        return None
