"""The referrals topic as `ReferralHistory` reads it, outside the worker's consumer group."""

from collections.abc import Iterable, Iterator, Sequence

from streams.intake.history import RECORDS_REMEMBERED
from streams.kafka.partition_reader import RECORDS_AT_ONCE, PartitionReader
from streams.kafka.topics import Partition, Record
from streams.runtime.context import ServiceContext

READ_AHEAD = 200  # a visit's records lie close together


class TopicSource:
    def __init__(self, context: ServiceContext) -> None:
        self._context, self._topic = context, context.topics.referrals
        self._reader = PartitionReader(context.broker)
        self._next: dict[Partition, int] = {}

    def unseen(self, in_hand: Sequence[Record], until: float) -> Iterator[Record]:
        ends = self._context.cluster.ends([self._topic])
        if ends.keys() - self._next.keys():
            self._next = self._starts(ends) | self._next
        for record in in_hand:  # so that a worker that has every partition reads nothing twice
            partition = Partition(self._topic, record.partition)
            self._next[partition] += self._next[partition] == record.offset
        while behind := {p: self._next[p] for p, end in ends.items() if self._next[p] < end}:
            for span in self._reader.read(behind, RECORDS_AT_ONCE):
                yield from span.records
                self._next[span.partition] = span.end
                passed = max(
                    (r.offset for r in in_hand if r.partition == span.partition.number), default=0
                )
                if span.records and span.records[-1].time > until and span.end > passed:
                    ends[span.partition] = span.end
            self._context.heartbeat.beat()

    def starting_at(self, partition: int, offset: int) -> Iterable[Record]:
        where = Partition(self._topic, partition)
        return self._reader.between(where, offset, min(offset + READ_AHEAD, self._next[where]))

    def _starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The history that is wanted lies before what the group has still to read."""
        firsts, committed = self._context.cluster.beginnings([self._topic]), self._context.read_to()
        read = {p: max(0, committed.get(p, 0) - firsts[p]) for p in partitions}
        share = min(1.0, RECORDS_REMEMBERED / max(1, sum(read.values())))
        return {p: firsts[p] + round((1 - share) * count) for p, count in read.items()}
