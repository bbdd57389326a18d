"""Reads partitions at chosen offsets, outside any consumer group."""

import logging
from collections.abc import Callable, Mapping, Sequence

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import StaleMetadata

from streams.broker import CONNECT_TIMEOUT_MS, Broker, poll
from streams.topics import Partition, Stretch

READ_TIMEOUT_MS = 500

log = logging.getLogger(__name__)


class PartitionReader:
    def __init__(self, broker: Broker, topics: Sequence[str]) -> None:
        self._broker, self._topics = broker, topics
        self._consumer = broker.consumer()
        # Apart, because a consumer that is assigned partitions forgets the other topics.
        self._fetcher: KafkaConsumer | None = None

    def close(self) -> None:
        self._consumer.close()
        if self._fetcher is not None:
            self._fetcher.close()

    def beginnings(self) -> dict[Partition, int]:
        return self._offsets(self._consumer.beginning_offsets)

    def ends(self) -> dict[Partition, int]:
        return self._offsets(self._consumer.end_offsets)

    def read(self, starts: Mapping[Partition, int], limit: int) -> list[Stretch]:
        """Read on from each start. A stretch is empty where nothing came in time."""
        if self._fetcher is None:
            self._fetcher = self._broker.consumer()
        consumer = self._fetcher
        wanted = {TopicPartition(*partition): start for partition, start in starts.items()}
        if consumer.assignment() != wanted.keys():
            consumer.assign(list(wanted))
        firsts = self.beginnings()
        for partition, start in wanted.items():
            first = firsts.get(partition, start)
            if first > start:
                log.warning(
                    "Kafka no longer has offsets %d to %d of %s", start, first - 1, partition
                )
            consumer.seek(partition, max(first, start))
        records = poll(consumer, limit, READ_TIMEOUT_MS)
        return [
            Stretch(
                Partition(*partition),
                start,
                consumer.position(partition, CONNECT_TIMEOUT_MS) or start,
                [record for record in records if (record.topic, record.partition) == partition],
            )
            for partition, start in wanted.items()
        ]

    def _offsets(self, ask: Callable[..., dict[TopicPartition, int]]) -> dict[Partition, int]:
        partitions = [
            TopicPartition(topic, number)
            for topic in self._topics
            for number in self._consumer.partitions_for_topic(topic)
        ]
        try:
            offsets = ask(partitions, CONNECT_TIMEOUT_MS) if partitions else {}
        except KeyError:  # how kafka-python reports a partition that it got no answer for
            raise StaleMetadata from None
        return {Partition(*partition): offset for partition, offset in offsets.items()}
