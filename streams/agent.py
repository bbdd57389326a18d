"""Runs a service as a Faust agent without losing a record.

Faust acknowledges records in a `finally`, so an exception that reaches it loses them. Here
nothing is acknowledged until the work is confirmed, outages are waited out in place, and any
other fault ends the process at once, which leaves the records to be delivered again.
"""

import asyncio
import logging
import os
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NoReturn, Protocol

import faust

from streams.broker import Broker
from streams.faust_app import faust_app
from streams.heartbeat import Heartbeat
from streams.outages import outlast_outages
from streams.topics import Record

TICK_SECONDS = 1.0
STOP_SECONDS = 6.0

log = logging.getLogger(__name__)


class Service(Protocol):
    """Both methods run on one thread, off the event loop, and must be safe to repeat."""

    topics: Sequence[str]

    def handle(self, records: list[Record]) -> None:
        """Return only once the records' effects are safely stored."""

    def tick(self) -> bool:
        """Do what needs no records. Return True to be called again at once."""


def run_agent(
    role: str, broker: Broker, service: Service, heartbeat: Heartbeat, size: int, within: float
) -> NoReturn:
    """Feed `service` batches of up to `size` records, gathered `within` some seconds."""
    worker = ThreadPoolExecutor(max_workers=1)

    def leave(status: int) -> NoReturn:
        heartbeat.stop()
        os._exit(status)

    async def work(task: Callable[..., Any], *arguments: object) -> Any:
        try:
            result = await asyncio.wrap_future(worker.submit(outlast_outages, task, *arguments))
            heartbeat.beat()
        except Exception:
            log.exception("%s failed; its batch will be delivered again", role)
            leave(1)
        return result

    async def consume(stream: Any) -> None:
        async for events in stream.noack_take(size, within=within):
            await work(service.handle, [_record_of(event.message) for event in events])
            for event in events:
                await stream.ack(event)

    async def keep_ticking() -> None:
        while True:
            if not await work(service.tick):
                await asyncio.sleep(TICK_SECONDS)

    async def serve(folder: str) -> int:
        app = faust_app(role, broker, folder)
        topics = app.topic(*service.topics, key_serializer="raw", value_serializer="raw")
        app.agent(topics, name=role)(consume)
        asked_to_stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, asked_to_stop.set)
        endings = [_run(app), keep_ticking(), asked_to_stop.wait()]
        await asyncio.wait(map(asyncio.create_task, endings), return_when=asyncio.FIRST_COMPLETED)
        if not asked_to_stop.is_set():
            log.error("%s lost its Kafka consumer", role)
            return 1
        # Stopping commits offsets and leaves the group. It is a courtesy, and safety needs neither.
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(app.stop()), STOP_SECONDS)
        return 0

    # Faust wants a folder, though it keeps nothing there. The loop is not closed, because closing
    # cancels Faust's tasks, and they acknowledge records as they unwind.
    with tempfile.TemporaryDirectory() as folder:
        status = asyncio.new_event_loop().run_until_complete(serve(folder))
    leave(status)


async def _run(app: faust.App) -> None:
    """Return only if Faust gives up."""
    try:
        await app.start()
        await app.wait()
    except Exception:
        log.exception("Faust could not start")


def _record_of(message: Any) -> Record:
    recorded_at = message.timestamp if message.timestamp > 0 else time.time()
    return Record(
        message.topic, message.partition, message.offset, recorded_at, message.value or b""
    )
