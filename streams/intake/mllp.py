"""Takes HL7 v2 messages over MLLP, and acknowledges each only once Kafka has it."""

import asyncio
import logging
import re
import ssl
from contextlib import closing, suppress
from typing import NoReturn

from prometheus_client import Counter

from schemas import InputError
from schemas.ehr import EhrMapping, Intake
from schemas.ehr.hl7.acknowledgement import UNREADABLE, acknowledgement
from schemas.ehr.hl7.errors import Condition, Hl7Error
from schemas.ehr.hl7.message import BLOCK_END, BLOCK_START, HEADER_BYTES, Hl7Message, split_messages
from schemas.ehr.hl7.referrals import read_message
from schemas.ehr.intake import unforeseen
from streams.errors import OutageError
from streams.intake.connections import Connections
from streams.intake.live_feed import LiveFeed
from streams.runtime.context import ServiceContext

MAX_MESSAGE_BYTES = 32_000_000  # room for a letter, of which only the words are passed on
WHOLE_MESSAGE_SECONDS = 60
# With its fields out of place, a message could have a note there.
_PLAIN_CONTROL_ID = re.compile(r"[!-~]{1,199}")

ANSWERS = Counter("triagewatch_hl7_messages", "By the condition that answered them.", ["code"])

log = logging.getLogger(__name__)


class MllpListener:
    def __init__(self, context: ServiceContext, mapping: EhrMapping) -> None:
        self._feed, self._mapping, self._connections = LiveFeed(context), mapping, Connections()

    def run(self, host: str, port: int, tls: ssl.SSLContext | None) -> NoReturn:
        self._feed.run(lambda: self._listen(host, port, tls))

    async def _listen(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        try:
            await asyncio.start_server(self._converse, host, port, ssl=tls, limit=MAX_MESSAGE_BYTES)
        except OSError as error:
            raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        log.info("listening for MLLP on %s:%d%s", host, port, " with TLS" if tls else "")

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """One message at a time, so that a sender's messages keep their order."""
        with (
            closing(writer),
            suppress(OSError, asyncio.IncompleteReadError),
            self._connections.admit(writer) as connection,
        ):
            while not writer.is_closing():
                try:
                    content, is_whole = await _next_block(reader)
                except Hl7Error as fault:  # there is no telling where the next one starts
                    writer.write(BLOCK_START + _answer(UNREADABLE, fault) + BLOCK_END)
                    return
                for message in split_messages(content):
                    with connection.at_work():
                        writer.write(BLOCK_START + await self._take(message, is_whole) + BLOCK_END)
                    await writer.drain()
                    await asyncio.sleep(0)  # refusals never wait, and would hold up the others

    async def _take(self, content: bytes, is_whole: bool) -> bytes:
        message, intake = UNREADABLE, Intake()
        try:
            message = Hl7Message.header_of(content)
            if not is_whole:
                raise InputError(f"it is over {MAX_MESSAGE_BYTES:,} bytes")
            await self._feed.aside(self._read, content, intake)
            await self._feed.relay(intake)
        except Hl7Error as fault:
            return _answer(message, fault)
        except OutageError as outage:
            return _answer(message, Hl7Error(Condition.APPLICATION_INTERNAL_ERROR, str(outage)))
        except Exception as error:  # with no answer, the sender would repeat it for ever
            why = error if isinstance(error, InputError) else unforeseen(error)
            return _answer(message, Hl7Error(Condition.DATA_TYPE_ERROR, str(why)))
        return _answer(message, None)

    def _read(self, content: bytes, intake: Intake) -> None:
        read_message(Hl7Message(content), self._mapping, intake)


async def _next_block(reader: asyncio.StreamReader) -> tuple[bytes, bool]:
    """And whether it is whole. Of one that is too large, only enough is kept to answer it."""
    while (first := await reader.readexactly(1)) in b"\r\n\0 ":
        pass
    # This also turns away a web page that has a browser post to this port.
    if first != BLOCK_START:
        raise Hl7Error(Condition.SEGMENT_SEQUENCE_ERROR, "it is not in an MLLP block")
    head = b""
    async with asyncio.timeout(WHOLE_MESSAGE_SECONDS):
        while True:  # to its end: closing on a sender that is still writing loses our answer
            try:
                rest = await reader.readuntil(BLOCK_END)
                return head or rest, not head
            except asyncio.LimitOverrunError as overrun:
                skipped = await reader.readexactly(overrun.consumed)
                head = head or skipped[:HEADER_BYTES]


def _answer(message: Hl7Message, fault: Hl7Error | None) -> bytes:
    ANSWERS.labels(fault.condition.value if fault else 0).inc()
    if fault:
        control_id = _PLAIN_CONTROL_ID.fullmatch(message.header.value(10))
        name = control_id[0] if control_id else "with no usable control id"
        log.warning("refused the message %s: %s", name, fault)
    return acknowledgement(message, fault)
