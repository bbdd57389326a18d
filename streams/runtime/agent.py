"""Runs a service as a Faust agent without losing a record.

Nothing is committed until its work is confirmed, outages are waited out in place, and any other
fault ends the process at once, which leaves the records to be delivered again.
"""

import asyncio
import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NoReturn

import faust

from schemas import InputError
from streams.errors import StartAgainError
from streams.kafka.admin import TopicsChangedError
from streams.kafka.topics import Record
from streams.runtime import metrics
from streams.runtime.backlog import Backlog, Batching
from streams.runtime.consumer import Bundle, GroupConsumer
from streams.runtime.context import STOP_SIGNALS, ServiceContext

BUNDLES_A_BATCH = 2
TICK_SECONDS = 1.0
STOP_SECONDS = 5.0
FETCHING_WITHIN_SECONDS = 5.0

log = logging.getLogger(__name__)


class Service(ABC):
    """`handle` and `tick` run on one thread, off the event loop, and must be safe to repeat."""

    batching: Batching

    @abstractmethod
    def handle(self, records: list[Record]) -> None:
        """Return only once the records' effects are safely stored."""

    def tick(self) -> bool:
        """Do what needs no records. Return True to be called again at once."""
        return False

    def close(self) -> None:  # noqa: B027
        """End what would outlive the process. The other methods may still be running."""


def run_agent(context: ServiceContext, service: Service) -> NoReturn:
    asyncio.new_event_loop().run_until_complete(_Agent(context, service).serve())
    raise AssertionError("an agent ends only by leaving its process")


class _Agent:
    def __init__(self, context: ServiceContext, service: Service) -> None:
        self._context, self._service = context, service
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._asked_to_stop = False

    async def serve(self) -> NoReturn:
        loop = asyncio.get_running_loop()
        backlog = Backlog(self._service.batching)
        context = self._context
        self._consumer = GroupConsumer(context.broker, context.role, backlog, context.offset_copy)
        self._fault: asyncio.Future[BaseException | None] = loop.create_future()
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, self._end, None)
        feeding = loop.create_task(self._end_after(self._feed_agent()))
        self._ticking = loop.create_task(self._end_after(self._keep_ticking()))
        self._draining = loop.create_task(self._end_after(self._drain()))
        fault = await self._fault
        feeding.cancel()
        await self._leave(fault)

    async def _leave(self, fault: BaseException | None) -> NoReturn:
        context, why_again = self._context, _reason_to_start_again(fault)
        if isinstance(fault, InputError):
            log.error("%s has stopped: %s", context.role, fault)
        elif fault and not why_again:
            log.error("%s failed; its batch will be delivered again", context.role, exc_info=fault)
        else:
            with suppress(Exception, asyncio.CancelledError):
                await asyncio.wait_for(asyncio.shield(self._leave_group(fault)), STOP_SECONDS)
        self._service.close()
        with suppress(Exception):
            await self._copy_offsets()
        if why_again and not self._asked_to_stop:
            context.start_again(why_again)
        context.heartbeat.stop()
        os._exit(0 if self._asked_to_stop else 1)

    async def _leave_group(self, fault: BaseException | None) -> None:
        """Committing and leaving are a courtesy to the next worker."""
        if isinstance(fault, TopicsChangedError):
            await self._consumer.abandon(fault.recreated)
        await self._consumer.stop()

    async def _copy_offsets(self) -> None:
        if copy := self._context.offset_copy:
            await asyncio.to_thread(copy.keep, self._consumer.committed)

    def _end(self, fault: BaseException | None) -> None:
        self._asked_to_stop |= fault is None
        if not self._fault.done():
            self._fault.set_result(fault)

    async def _end_after(self, endless: Awaitable[None]) -> None:
        """Faust must see no exception, or it would start the agent again at the next batch."""
        try:
            await endless
        except BaseException as fault:  # aiokafka lets its own tasks' cancellations escape
            self._end(fault)
        else:
            self._end(RuntimeError("the stream has ended"))

    async def _feed_agent(self) -> None:
        # Only the agent is started. The app would connect to Kafka with clients of its own.
        app = faust.App(self._context.broker.group(self._context.role))
        app.finalize()
        app.flow_control.resume()  # channels are shut until then
        channel = app.channel(maxsize=BUNDLES_A_BATCH)

        @app.agent(channel, name=self._context.role)
        async def agent(stream: faust.StreamT[Bundle]) -> None:
            await self._end_after(self._consume(stream))

        await agent.start()
        size = self._service.batching.records // BUNDLES_A_BATCH
        async for bundle in self._consumer.bundles(size):
            await channel.send(value=bundle)

    async def _consume(self, stream: Any) -> None:
        async for bundles in stream.take(BUNDLES_A_BATCH, within=self._service.batching.seconds):
            await self._consumer.accept(bundles)

    async def _drain(self) -> None:
        while True:
            async with self._consumer.handling() as records:
                if records:
                    with metrics.BATCH_SECONDS.time():
                        await self._work(self._service.handle, records)
                    self._context.heartbeat.beat()
            metrics.RECORDS.inc(len(records))

    async def _keep_ticking(self) -> None:
        while True:
            has_more = await self._work(self._service.tick)
            await self._copy_offsets()
            # A tick alone is no sign of health: the consumer behind it may have stopped.
            fetched_at = self._consumer.fetched_at
            if fetched_at and time.monotonic() - fetched_at < FETCHING_WITHIN_SECONDS:
                self._context.heartbeat.beat()
            if not has_more:
                await asyncio.sleep(TICK_SECONDS)

    async def _work(self, task: Callable[..., Any], *arguments: object) -> Any:
        work = self._worker.submit(self._context.perform, task, *arguments)
        return await asyncio.wrap_future(work)


def _reason_to_start_again(fault: BaseException | None) -> str | None:
    if isinstance(fault, StartAgainError):
        return str(fault)
    if getattr(fault, "retriable", False):  # aiokafka gives up on an outage while it starts
        return f"it lost its Kafka consumer ({type(fault).__name__})"
    return None
