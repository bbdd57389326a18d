"""Reads PDFs and large letters in child processes, where time and memory can be limited.

PDFium is not thread-safe either, and a crash in it must not end a service. Workers start when first
needed and are reused. Only bytes cross the socket, and a worker ends when its socket closes.
"""

import atexit
import contextlib
import logging
import os
import queue
import resource
import signal
import subprocess
import sys
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from schemas.letters.errors import UnreadableLetterError

MAX_LETTER_SECONDS = 3  # of processor time, so that a busy machine gives the same answer
MAX_LETTER_MEMORY = 512 * 2**20
_MAX_WAIT_SECONDS = 10  # for a worker that gets no processor, or hangs without using one
_MAX_START_SECONDS = 30
_MAX_WORKERS = 4
_LETTERS_PER_WORKER = 1_000  # so that a leak in a library never reaches the memory limit
_TEXT, _REFUSAL = b"T", b"R"
_TOO_SLOW = "reading it takes too long"
_TOO_BIG = "it is damaged, or needs too much memory"

log = logging.getLogger(__name__)


class _Worker:
    """One place in the pool. It starts a process whenever it has none."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._letters = 0

    def read(self, content: bytes, media_type: str) -> bytes:
        if self._running and (self._running[1].poll() or self._letters >= _LETTERS_PER_WORKER):
            self.stop()  # an idle worker's socket is readable only if it has died
        process, connection = self._running or self._start()
        self._letters += 1
        try:
            connection.send_bytes(media_type[:200].encode(errors="replace"))
            connection.send_bytes(content)
            if not connection.poll(_MAX_WAIT_SECONDS):
                raise UnreadableLetterError(_TOO_SLOW)
            return connection.recv_bytes()
        except EOFError, OSError:
            self.stop()
            is_late = process.returncode == -signal.SIGPROF
            raise UnreadableLetterError(_TOO_SLOW if is_late else _TOO_BIG) from None
        except BaseException:
            self.stop()  # or its answer would be taken for the next letter's
            raise

    def stop(self) -> None:
        if self._running:
            (process, connection), self._running = self._running, None
            process.kill()
            process.wait()
            connection.close()

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        # It needs none of the service's passwords.
        kept = {k: v for k, v in os.environ.items() if k.startswith(("PYTHON", "LD_", "DYLD_"))}
        try:
            ours, theirs = Pipe()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(MAX_LETTER_SECONDS)],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=kept | {"PYTHONPATH": os.pathsep.join(sys.path)},
                    start_new_session=True,  # Ctrl-C is for the service, which finishes its work
                )
            self._running, self._letters = (process, ours), 0
            if not ours.poll(_MAX_START_SECONDS):
                raise TimeoutError
            ours.recv_bytes()
        except (EOFError, OSError) as error:
            self.stop()
            log.error("The process that reads letters did not start: %r", error)
            raise UnreadableLetterError("the process that reads letters did not start") from None
        except BaseException:
            self.stop()
            raise
        return process, ours


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.workers = [_Worker() for _ in range(_MAX_WORKERS)]
        # Last in, first out, so that one thread only ever starts one process.
        self.idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        for worker in self.workers:
            self.idle.put(worker)

    def stop(self) -> None:
        for worker in self.workers:
            worker.stop()


_pool = _Pool()
atexit.register(_pool.stop)
os.register_at_fork(after_in_child=_pool.reset)  # a shared socket would mix up patients' letters


def read_in_worker(content: bytes, media_type: str) -> str:
    worker = _pool.idle.get()
    try:
        answer = worker.read(content, media_type)
    finally:
        _pool.idle.put(worker)
    text = answer[1:].decode()
    if answer[:1] != _TEXT:
        raise UnreadableLetterError(text)
    return text


def _serve(connection: Connection, seconds: float) -> None:
    import schemas.letters.pdf  # noqa: F401  (a broken installation must not look like a bad letter)
    from schemas.letters.attachment import read_unguarded

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold the letter
    with contextlib.suppress(ValueError):  # on macOS, or under a limit that is already lower
        resource.setrlimit(resource.RLIMIT_AS, (MAX_LETTER_MEMORY, MAX_LETTER_MEMORY))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # ends the process, even inside C code
    connection.send_bytes(b"")
    while True:
        media_type, content = connection.recv_bytes().decode(), connection.recv_bytes()
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            answer = _TEXT + read_unguarded(content, media_type).encode(errors="replace")
        except UnreadableLetterError as error:
            answer = _REFUSAL + str(error).encode()
        signal.setitimer(signal.ITIMER_PROF, 0)
        connection.send_bytes(answer)


if __name__ == "__main__":
    _serve(Connection(sys.stdin.fileno()), float(sys.argv[1]))
