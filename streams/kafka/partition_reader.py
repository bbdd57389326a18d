"""Reads partitions at chosen offsets, outside any consumer group."""

import time
from collections.abc import Iterator, Mapping
from functools import cached_property

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaTimeoutError

from streams.kafka.clients import CONNECT_TIMEOUT_MS, Broker, poll
from streams.kafka.topics import Partition, Record, RecordRange

POLL_MS = 20
GIVE_UP_SECONDS = 10
RECORDS_AT_ONCE = 2000


class PartitionReader:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    @cached_property
    def _consumer(self) -> KafkaConsumer:
        return self._broker.consumer()

    def close(self) -> None:
        if "_consumer" in vars(self):
            self._consumer.close()

    def read(self, starts: Mapping[Partition, int], limit: int) -> list[RecordRange]:
        """Read on from each start, and return once one has moved. One must be before its end."""
        consumer, deadline = self._consumer, time.monotonic() + GIVE_UP_SECONDS
        wanted = {TopicPartition(*partition): start for partition, start in starts.items()}
        if consumer.assignment() != wanted.keys():
            consumer.assign(list(wanted))
        for partition, start in wanted.items():
            consumer.seek(partition, start)
        while time.monotonic() < deadline:
            records = poll(consumer, limit, POLL_MS)
            ranges = [
                RecordRange(
                    Partition(*partition),
                    start,
                    consumer.position(partition, CONNECT_TIMEOUT_MS) or start,
                    [record for record in records if (record.topic, record.partition) == partition],
                )
                for partition, start in wanted.items()
            ]
            if any(span.end != span.start for span in ranges):
                return ranges
        raise KafkaTimeoutError

    def between(self, partition: Partition, start: int, end: int) -> Iterator[Record]:
        while start < end:
            (span,) = self.read({partition: start}, min(RECORDS_AT_ONCE, end - start))
            yield from (record for record in span.records if record.offset < end)
            start = span.end
