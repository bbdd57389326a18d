"""A member of a Kafka group that fetches ahead, and commits only what has been handled.

Faust's own consumer cannot skip aborted transactions without transactions of its own, commits
messages that an exception or a rebalance cut short, and costs more a record than the monitor does.
kafka-python's drops out of its group for good if a rebalance outlasts one poll.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import CommitFailedError

from streams.kafka.clients import Broker, record_of
from streams.kafka.offsets import OffsetCopy
from streams.kafka.topics import Partition, Record
from streams.runtime.backlog import Backlog


class Bundle(NamedTuple):
    """All that one fetch brought, and the offsets to commit once it is handled."""

    number: int
    records: list[Record]
    ends: dict[TopicPartition, int]


class GroupConsumer(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, broker: Broker, role: str, backlog: Backlog, copy: OffsetCopy | None = None
    ) -> None:
        self._client = AIOKafkaConsumer(
            group_id=broker.group(role),
            rebalance_timeout_ms=60_000,  # for the slowest batch to finish
            request_timeout_ms=90_000,  # a request to join lasts as long as the rebalance
            max_poll_interval_ms=1_000_000,  # nothing is fetched while a batch waits out an outage
            **broker.async_consumer_options,
        )
        self._client.subscribe(broker.topics.read_by(role), listener=self)
        self._copy, self.committed = copy, dict[Partition, int]()
        self.fetched_at: float | None = None  # even an idle consumer asks every second
        self._fetched = self._next_to_accept = 0
        self._fetched_to: dict[TopicPartition, int] = {}  # empty during a rebalance
        self._backlog, self._accepted_to = backlog, dict[TopicPartition, int]()
        self._has_work, self._has_room = asyncio.Event(), asyncio.Event()
        self._handling, self._has_failed = asyncio.Lock(), False
        self._uncommitted: dict[TopicPartition, int] = {}
        self._committing = asyncio.create_task(self._commit())

    async def bundles(self, size: int) -> AsyncIterator[Bundle]:
        await self._client.start()
        while True:
            self.fetched_at = time.monotonic()
            if fetched := await self._client.getmany(timeout_ms=1000, max_records=size):
                records = [record_of(record) for run in fetched.values() for record in run]
                ends = {partition: run[-1].offset + 1 for partition, run in fetched.items()}
                yield self._bundle(records, ends)
            for partition in self._fetched_to.keys() - fetched.keys():
                if (end := await self._skipped_to(partition)) is not None:
                    yield self._bundle([], {partition: end})

    async def accept(self, bundles: Iterable[Bundle]) -> None:
        """Put the records that are still ours in the backlog. Return once it has room for more."""
        for bundle in bundles:
            if bundle.number > self._next_to_accept:
                raise RuntimeError("a bundle was lost, and a commit would skip its records")
            if bundle.number == self._next_to_accept:
                self._backlog.add(bundle.records)
                self._accepted_to |= bundle.ends
                self._next_to_accept += 1
        self._has_work.set()
        while self._backlog.is_full:
            self._has_room.clear()
            await self._has_room.wait()

    @asynccontextmanager
    async def handling(self) -> AsyncIterator[list[Record]]:
        """Give the next batch. Unless the block raises, commit up to what is still waiting."""
        await self._has_work.wait()
        async with self._handling:
            if self._has_failed:
                raise RuntimeError("a batch was lost, and a commit would skip its records")
            batch, self._has_failed = self._backlog.take(), True
            self._has_room.set()
            began = time.monotonic()
            yield batch
            self._has_failed = False
            self._backlog.note_duration(len(batch), time.monotonic() - began)
            waiting = {TopicPartition(*p): at for p, at in self._backlog.first_offsets.items()}
            self._uncommitted |= self._accepted_to | waiting
            self._accepted_to = {p: end for p, end in self._accepted_to.items() if p in waiting}
            if not waiting:
                self._has_work.clear()
            if self._committing.done():
                self._committing.result()
                self._committing = asyncio.create_task(self._commit())

    async def on_partitions_revoked(self, revoked: object) -> None:
        self._fetched_to = {}
        await self._finish_batch()
        await asyncio.wait([self._committing])

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        """aiokafka starts each from its committed offset, even one that was ours before."""
        self._client.pause(*assigned)  # or one with none would be read from its beginning meanwhile
        try:
            for place, offset in self._copy.read().items() if self._copy else ():
                partition = TopicPartition(*place)
                if partition in assigned and await self._client.committed(partition) is None:
                    self._client.seek(partition, offset)
        finally:  # aiokafka would only log a fault, and leave them paused
            self._client.resume(*assigned)
            self._fetched_to = dict.fromkeys(assigned, 0)

    async def abandon(self, recreated: Collection[str]) -> None:
        """Commit nothing more, and take back what may have been committed to the new topics."""
        await self._finish_batch()
        self._committing.cancel()
        self._uncommitted = {p: 0 for p in self._client.assignment() if p.topic in recreated}
        await self._commit()

    async def stop(self) -> None:
        await self.on_partitions_revoked(self._client.assignment())
        await self._client.stop()

    def _bundle(self, records: list[Record], ends: dict[TopicPartition, int]) -> Bundle:
        self._fetched_to |= ends
        self._fetched += 1
        return Bundle(self._fetched - 1, records, ends)

    async def _skipped_to(self, partition: TopicPartition) -> int | None:
        """The position, if transaction markers or aborted records have moved it."""
        if partition in self._fetched_to:
            with suppress(TimeoutError):
                async with asyncio.timeout(0):  # a wait would let a rebalance in
                    position: int = await self._client.position(partition)
                    return position if position != self._fetched_to[partition] else None
        return None

    async def _finish_batch(self) -> None:
        """What was fetched ahead of it is left to the partitions' next owner."""
        self._next_to_accept = self._fetched
        async with self._handling:
            self._backlog.clear()
            self._accepted_to = {}
            self._has_room.set()

    async def _commit(self) -> None:
        while self._uncommitted:
            offsets, self._uncommitted = self._uncommitted, {}
            with suppress(CommitFailedError):  # the group has moved on, and reads them again
                await self._client.commit(offsets)
                self.committed = self.committed | {Partition(*p): at for p, at in offsets.items()}
