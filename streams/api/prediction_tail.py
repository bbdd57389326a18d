"""Follows the predictions topic, and says when inference has dealt with a referral's record."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError as ConsumerError
from cachetools import LRUCache
from kafka.errors import KafkaError

from schemas import InputError, Prediction
from streams.errors import StartAgainError
from streams.kafka.clients import NEW_PARTITIONS_MS
from streams.kafka.topics import Partition
from streams.runtime.context import ServiceContext

PREDICTIONS_KEPT = 100_000
# Only a record that gets no prediction of its own, such as a resend, has to wait this long.
ASK_KAFKA_SECONDS = 0.1


class RecordPlace(NamedTuple):
    partition: int
    offset: int


class _Kept(NamedTuple):
    revised_at: float
    referral_offset: int
    encoded: bytes  # a tenth of the size of a `Prediction`


class PredictionTail:
    def __init__(self, context: ServiceContext) -> None:
        self._context, self._topics = context, context.topics
        self._latest = LRUCache[str, _Kept](PREDICTIONS_KEPT)
        self._waiting = defaultdict[str, list[asyncio.Event]](list)
        self._read_to: dict[Partition, int] = {}
        # Inference has dealt with the referrals before these offsets, and we have its answers.
        self._answered_to: Mapping[Partition, int] = {}
        self.has_caught_up = asyncio.Event()

    def latest(self, referral_id: str) -> Prediction | None:
        kept = self._latest.get(referral_id)
        return kept and Prediction.decode(kept.encoded)

    async def wait_for(self, referral_id: str, place: RecordPlace, seconds: float) -> bool:
        """Return whether `latest` now takes that record into account."""
        news = asyncio.Event()
        self._waiting[referral_id].append(news)
        try:
            async with asyncio.timeout(seconds):
                while not self._is_answered(referral_id, place):
                    news.clear()
                    await news.wait()
            return True
        except TimeoutError:
            return False
        finally:
            self._waiting[referral_id].remove(news)
            if not self._waiting[referral_id]:
                del self._waiting[referral_id]

    async def follow(self) -> None:
        try:
            await asyncio.gather(self._read_predictions(), self._follow_inference())
        except ConsumerError as error:
            if not error.retriable:
                raise
            raise StartAgainError(f"it lost its Kafka consumer ({type(error).__name__})") from None

    def _is_answered(self, referral_id: str, place: RecordPlace) -> bool:
        if (kept := self._latest.get(referral_id)) and kept.referral_offset == place.offset:
            return True
        partition = Partition(self._topics.referrals, place.partition)
        return place.offset < self._answered_to.get(partition, 0)

    async def _read_predictions(self) -> None:
        # Held, or it would complain of not being closed as the process ends.
        consumer = self._consumer = AIOKafkaConsumer(**self._context.broker.async_consumer_options)
        await consumer.start()
        first_ends, looked_at = await self._assign(consumer), time.monotonic()
        while True:
            for run in (await consumer.getmany(timeout_ms=100, max_records=1000)).values():
                for record in run:
                    self._note(record.value or b"")
            for partition in self._read_to:
                self._read_to[partition] = await consumer.position(TopicPartition(*partition))
            if self._has_read(first_ends):
                self.has_caught_up.set()
            if time.monotonic() - looked_at > NEW_PARTITIONS_MS / 1000:
                looked_at = time.monotonic()
                if len(consumer.partitions_for_topic(self._topics.predictions) or ()) > len(
                    self._read_to
                ):
                    await self._assign(consumer)

    async def _assign(self, consumer: AIOKafkaConsumer) -> dict[Partition, int]:
        """Take every partition, far enough back to answer for what came before a restart."""
        context = self._context
        ends = await asyncio.to_thread(context.retry, context.cluster.ends, context.inputs)
        consumer.assign([TopicPartition(*partition) for partition in ends])
        for partition, end in ends.items():
            start = self._read_to.setdefault(partition, max(0, end - PREDICTIONS_KEPT // len(ends)))
            consumer.seek(TopicPartition(*partition), start)
        return ends

    def _note(self, value: bytes) -> None:
        with suppress(InputError):  # the monitor gives it a dead letter
            prediction = Prediction.decode(value)
            if prediction.referral_offset is None or prediction.revised_at is None:
                return
            new = _Kept(prediction.revised_at.timestamp(), prediction.referral_offset, value)
            if new.revised_at >= self._latest.get(prediction.key, new).revised_at:
                self._latest[prediction.key] = new
            for news in self._waiting.get(prediction.key, ()):
                news.set()

    async def _follow_inference(self) -> None:
        """It commits a referral only after any prediction is in Kafka."""
        cluster = self._context.cluster
        while True:
            earlier = {news for own in self._waiting.values() for news in own}
            await asyncio.sleep(ASK_KAFKA_SECONDS)
            if not any(news in earlier for own in self._waiting.values() for news in own):
                continue
            with suppress(KafkaError):
                answered_to = await asyncio.to_thread(cluster.committed, "inference")
                ends = await asyncio.to_thread(cluster.ends, self._context.inputs)
                while not self._has_read(ends):
                    await asyncio.sleep(ASK_KAFKA_SECONDS / 10)
                if answered_to != self._answered_to:
                    self._answered_to = answered_to
                    for news in chain.from_iterable(self._waiting.values()):
                        news.set()

    def _has_read(self, ends: Mapping[Partition, int]) -> bool:
        return all(self._read_to.get(partition, 0) >= end for partition, end in ends.items())
