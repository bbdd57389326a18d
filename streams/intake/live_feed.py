"""Puts what `listen` and `serve` are sent on the topics, and tells when Kafka cannot take it."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import NamedTuple, NoReturn

from cachetools import LRUCache
from kafka.errors import KafkaError, MessageSizeTooLargeError

from schemas import InputError, Label, Referral
from schemas.ehr import Intake
from streams.errors import OutageError, StartAgainError
from streams.intake.connections import MAX_CONNECTIONS
from streams.intake.counts import count_unused
from streams.intake.relay import Heard, Relay
from streams.kafka.clients import Publisher
from streams.kafka.timestamps import Timestamper
from streams.kafka.topics import Outgoing, Partition
from streams.runtime.context import STOP_SIGNALS, ServiceContext

REMEMBERED_CHARACTERS = 20_000_000  # of the latest referrals: some thousands of visits
KAFKA_SECONDS = 5  # many senders give up on an answer after ten
CHECK_SECONDS = 2

log = logging.getLogger(__name__)


class TooLargeError(InputError):
    """Sending it again will not help."""


class Published(NamedTuple):
    message: Referral | Label
    partition: Partition
    offset: int


class LiveFeed:
    def __init__(self, context: ServiceContext) -> None:
        self._context, self._timestamper = context, Timestamper(context.topics)
        self._relay = Relay(LRUCache(REMEMBERED_CHARACTERS, Heard.size), is_live=True)
        self._threads = ThreadPoolExecutor(MAX_CONNECTIONS)
        self._lot, self._sending = list[Outgoing](), asyncio.Lock()
        self._kafka_is_up = True

    def run(self, serve: Callable[[], Awaitable[None]]) -> NoReturn:
        """Until it is asked to stop, or the topics change."""
        try:
            with suppress(asyncio.CancelledError):
                asyncio.new_event_loop().run_until_complete(self._beside_kafka(serve))
        except StartAgainError as change:
            self._context.start_again(str(change))
        self._context.heartbeat.stop()
        os._exit(0)  # without waiting for Kafka: a sender repeats what we have not acknowledged

    async def aside[Found](self, work: Callable[..., Found], *arguments: object) -> Found:
        """Reading a letter can take seconds, which the other senders must not wait."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    async def relay(self, intake: Intake) -> tuple[list[Published], list[str]]:
        """Publish what is news in an EHR's message. Also return why any of it was left out."""
        relayed = self._relay.choose(intake.messages, time.time())
        published = await self.publish(relayed.messages)
        self._relay.remember(relayed)
        count_unused(left_out := intake.passed_over + relayed.left_out, intake.lost)
        return published, left_out

    async def publish(self, messages: Sequence[Referral | Label]) -> list[Published]:
        if not messages:
            return []
        if self._kafka_is_up:
            try:
                places = await asyncio.wait_for(
                    self._place(self._timestamper.stamp(messages)), KAFKA_SECONDS
                )
                return [Published(each, *at) for each, at in zip(messages, places, strict=True)]
            except TimeoutError:
                self._kafka_is_up = False  # until `_watch_kafka` finds otherwise
            except MessageSizeTooLargeError:
                raise TooLargeError("it is larger than the topic's max.message.bytes") from None
            except Exception as error:  # whatever it is, the message is not at fault
                log.warning("Kafka did not take a message: %s", type(error).__name__)
        raise OutageError("Kafka has not taken it; send it again")

    async def _place(self, messages: list[Outgoing]) -> list[tuple[Partition, int]]:
        """With all that come while the last lot is on its way, as each trip costs Kafka dear."""
        if not self._lot:
            self._trip = asyncio.create_task(self._send_lot())
        start = len(self._lot)
        self._lot += messages
        try:
            return (await asyncio.shield(self._trip))[start : start + len(messages)]
        except MessageSizeTooLargeError:  # which may have been another sender's
            return await self.aside(self._place_alone, messages)

    async def _send_lot(self) -> list[tuple[Partition, int]]:
        async with self._sending:
            lot, self._lot = self._lot, []
            return await self.aside(self._context.publisher.place, lot)

    def _place_alone(self, messages: list[Outgoing]) -> list[tuple[Partition, int]]:
        with closing(Publisher(self._context.broker)) as alone:
            return alone.place(messages)

    async def _beside_kafka(self, serve: Callable[[], Awaitable[None]]) -> None:
        async def both() -> None:
            await asyncio.gather(serve(), self._watch_kafka())

        working = asyncio.create_task(both())
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, working.cancel)
        await working

    async def _watch_kafka(self) -> None:
        context = self._context
        while True:
            try:
                await asyncio.to_thread(context.cluster.confirm, context.topic_ids)
            except KafkaError:
                self._kafka_is_up = False
                context.heartbeat.wait_for("Kafka")
            else:
                self._kafka_is_up = True
                context.heartbeat.beat()
            await asyncio.sleep(CHECK_SECONDS)
