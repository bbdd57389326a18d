"""The EHR's MLLP port, to which results go one at a time."""

import logging
import socket
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass

from schemas import InputError
from schemas.ehr.hl7.acknowledgement import Reply, reply_in
from schemas.ehr.hl7.message import BLOCK_END, BLOCK_START
from schemas.ehr.hl7.result import Result
from streams.errors import OutageError

CONNECT_SECONDS = 10
REPLY_SECONDS = 30
MAX_REPLY_BYTES = 1_000_000

log = logging.getLogger(__name__)


@dataclass
class Receiver:
    host: str
    port: int
    tls: ssl.SSLContext | None = None
    _link: socket.socket | None = None
    _unread: bytes = b""

    def __str__(self) -> str:
        return f"the receiver of results at {self.host}:{self.port}"

    def send(self, result: Result) -> Reply:
        if self._link:
            with suppress(OutageError):  # many close a connection once it has been idle
                return self._exchange(result)
        return self._exchange(result)

    def check(self) -> None:
        """That it takes a connection."""
        try:
            self._connect().close()
        except OSError as error:
            raise self._outage(error) from None

    def _exchange(self, result: Result) -> Reply:
        try:
            link = self._link = self._link or self._connect()
            link.settimeout(REPLY_SECONDS)
            link.sendall(BLOCK_START + result.content + BLOCK_END)
            deadline = time.monotonic() + REPLY_SECONDS
            # A second acknowledgement of an earlier result may come first.
            while not (reply := reply_in(self._next_block(link, deadline))).answers(
                result.control_id
            ):
                if not reply.is_accepted:
                    log.warning("%s has refused an earlier result after all (%s)", self, reply)
        except (OSError, InputError) as error:
            if self._link:
                self._link.close()
            self._link, self._unread = None, b""
            raise self._outage(error) from None
        return reply

    def _connect(self) -> socket.socket:
        link = socket.create_connection((self.host, self.port), CONNECT_SECONDS)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.tls.wrap_socket(link, server_hostname=self.host) if self.tls else link

    def _next_block(self, link: socket.socket, deadline: float) -> bytes:
        while BLOCK_END not in self._unread:
            if len(self._unread) > MAX_REPLY_BYTES:
                raise InputError("its answer has no end")
            link.settimeout(max(deadline - time.monotonic(), 0.001))
            if not (more := link.recv(65_536)):
                raise ConnectionResetError(0, "it closed the connection with no acknowledgement")
            self._unread += more
        block, _, self._unread = self._unread.partition(BLOCK_END)
        return block

    def _outage(self, error: Exception) -> OutageError:
        match error:
            case ssl.SSLCertVerificationError():
                why = (
                    f"its certificate is not trusted ({error.verify_message}); see results_ca_file"
                )
            case ssl.SSLError():
                why = f"TLS failed ({error.reason}); check the port and results_cert_file"
            case TimeoutError():
                why = "it did not connect in time, or acknowledge with the result's control id"
            case OSError():
                why = error.strerror or type(error).__name__
            case _:
                why = "its answer is not HL7 v2"
        return OutageError(f"{self}: {why}")
