"""How many records a service has yet to read."""

from collections.abc import Mapping
from contextlib import closing

from kafka.errors import TopicAuthorizationFailedError

from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker
from streams.kafka.partition_reader import PartitionReader
from streams.kafka.topics import Partition

# A transaction ends in a marker, which takes an offset but is never delivered. So a lag as short
# as this is checked by reading it.
MAYBE_MARKERS = 100


def lag_of(role: str, offsets: Mapping[Partition, int], cluster: Cluster, broker: Broker) -> int:
    topics, lag = broker.topics.read_by(role), 0
    firsts = cluster.beginnings(topics)
    with closing(PartitionReader(broker)) as reader:
        for partition, end in cluster.ends(topics).items():
            start = max(firsts.get(partition, 0), offsets.get(partition, 0))
            if lag or end - start > MAYBE_MARKERS or _has_records(reader, partition, start, end):
                lag += max(0, end - start)
    return lag


def _has_records(reader: PartitionReader, partition: Partition, start: int, end: int) -> bool:
    try:
        return any(reader.between(partition, start, end))
    except TopicAuthorizationFailedError:  # seeing the lag must not take the right to read notes
        return True
