"""Runs a service as a Faust agent without losing a record.

Nothing is committed until its work is confirmed, outages are waited out in place, and any other
fault ends the process at once, which leaves the records to be delivered again.
"""

import asyncio
import logging
import os
import signal
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn, Protocol, cast

from aiokafka.errors import CommitFailedError, IllegalStateError
from more_itertools import constrained_batches

from streams.kafka.admin import TopicsChangedError
from streams.kafka.topics import Record
from streams.runtime import metrics
from streams.runtime.context import ServiceContext
from streams.runtime.faust_app import Consumer, faust_app

BUNDLES_A_BATCH = 2
TICK_SECONDS = 1.0
STOP_SECONDS = 5.0
FETCHING_WITHIN_SECONDS = 5.0

log = logging.getLogger(__name__)


class Batching(NamedTuple):
    records: int
    seconds: float  # to wait for them
    bytes: int


class Service(Protocol):
    """Both methods run on one thread, off the event loop, and must be safe to repeat."""

    batching: Batching

    def handle(self, records: list[Record]) -> None:
        """Return only once the records' effects are safely stored."""

    def tick(self) -> bool:
        """Do what needs no records. Return True to be called again at once."""


def run_agent(context: ServiceContext, service: Service) -> NoReturn:
    asyncio.new_event_loop().run_until_complete(_Agent(context, service).serve())
    raise AssertionError("an agent ends only by leaving its process")


class _Agent:
    def __init__(self, context: ServiceContext, service: Service) -> None:
        self._context, self._service = context, service
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._folder = tempfile.TemporaryDirectory()  # Faust wants one, and keeps nothing there

    async def serve(self) -> NoReturn:
        context, loop = self._context, asyncio.get_running_loop()
        self._app = app = faust_app(
            context.role,
            context.broker,
            self._folder.name,
            self._service.batching.records // BUNDLES_A_BATCH,
        )
        self._fault: asyncio.Future[BaseException | None] = loop.create_future()
        topics = app.topic(*context.inputs, key_serializer="raw", value_serializer="raw")
        app.agent(topics, name=context.role)(self._consume)
        self._asked_to_stop = False
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._end, None)
        _tasks = [loop.create_task(task) for task in (self._run_faust(), self._keep_ticking())]
        await self._leave(await self._fault)

    async def _leave(self, fault: BaseException | None) -> NoReturn:
        context, why_again = self._context, _reason_to_start_again(fault)
        if fault and not why_again:
            log.error("%s failed; its batch will be delivered again", context.role, exc_info=fault)
        else:
            with suppress(Exception):
                await asyncio.wait_for(asyncio.shield(self._leave_group(fault)), STOP_SECONDS)
        self._folder.cleanup()
        if why_again and not self._asked_to_stop:
            context.start_again(why_again)
        context.heartbeat.stop()
        os._exit(0 if self._asked_to_stop else 1)

    async def _leave_group(self, fault: BaseException | None) -> None:
        """Committing and leaving are a courtesy to the next worker."""
        if isinstance(fault, TopicsChangedError):
            await cast(Consumer, self._app.consumer).abandon(fault.recreated)
        await self._app.stop()

    def _end(self, fault: BaseException | None) -> None:
        self._asked_to_stop |= fault is None
        if not self._fault.done():
            self._fault.set_result(fault)

    async def _run_faust(self) -> None:
        try:
            await self._app.start()
            await self._app.wait()
        except Exception as error:
            self._end(error)
        else:
            self._end(self._app.crash_reason or RuntimeError())

    async def _consume(self, stream: Any) -> None:
        batching = self._service.batching
        async for bundles in stream.take(BUNDLES_A_BATCH, within=batching.seconds):
            records = [record for bundle in bundles for record in bundle.records]
            for batch in constrained_batches(
                records, batching.bytes, get_len=lambda record: len(record.value), strict=False
            ):
                with metrics.BATCH_SECONDS.time():
                    await self._work(self._service.handle, list(batch))
                self._context.heartbeat.beat()
            await cast(Consumer, self._app.consumer).note_handled(bundles)
            metrics.RECORDS.inc(len(records))

    async def _keep_ticking(self) -> None:
        while True:
            has_more = await self._work(self._service.tick)
            if refusal := cast(Consumer, self._app.consumer).refusal:
                self._end(refusal)
            # A tick alone is no sign of health: the consumer behind it may have stopped.
            fetched_at = cast(Consumer, self._app.consumer).fetched_at
            if fetched_at and time.monotonic() - fetched_at < FETCHING_WITHIN_SECONDS:
                self._context.heartbeat.beat()
            if not has_more:
                await asyncio.sleep(TICK_SECONDS)

    async def _work(self, task: Callable[..., Any], *arguments: object) -> Any:
        """After a fault this never returns, so nothing unfinished is committed."""
        work = self._worker.submit(self._context.perform, task, *arguments)
        try:
            return await asyncio.wrap_future(work)
        except Exception as fault:
            self._end(fault)
            await asyncio.Event().wait()


def _reason_to_start_again(fault: BaseException | None) -> str | None:
    if isinstance(fault, TopicsChangedError):
        return str(fault)
    # Faust gives up on these, which come with an outage or a change of group.
    if getattr(fault, "retriable", False) or isinstance(
        fault, CommitFailedError | IllegalStateError
    ):
        return f"it lost its Kafka consumer ({type(fault).__name__})"
    return None
