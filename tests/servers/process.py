"""A server that runs as a local process."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

SHUTDOWN_TIMEOUT_S = 30


class Process:
    """Works in `folder` and records its id there, so that a later run can stop it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._id_file = folder / "pid"
        self._log_file = folder / "log"
        self._child: subprocess.Popen[bytes] | None = None

    def start(self, command: list[str], *, detached: bool) -> None:
        with self._log_file.open("ab") as log:
            self._child = subprocess.Popen(
                command,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=detached,
            )
        self._id_file.write_text(str(self._child.pid))

    def is_running(self) -> bool:
        return self._ours() is not None

    def stop(self, *, gracefully: bool) -> None:
        with suppress(psutil.NoSuchProcess):
            if process := self._ours():
                if gracefully:
                    process.terminate()
                if not (gracefully and _ends(process)):
                    process.kill()
                    _ends(process)
        if self._child:
            self._child.wait()
        self._id_file.unlink(missing_ok=True)

    def remove(self) -> None:
        self.stop(gracefully=False)

    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    def _ours(self) -> psutil.Process | None:
        with suppress(FileNotFoundError, ValueError, psutil.Error):
            process = psutil.Process(int(self._id_file.read_text()))
            # After a reboot the id may be a stranger's, but no stranger works in this folder.
            if self._folder.samefile(process.cwd()):
                return process
        return None


def _ends(process: psutil.Process) -> bool:
    # Not psutil's wait: in a container with no init, nothing reaps a detached process.
    deadline = time.monotonic() + SHUTDOWN_TIMEOUT_S
    while time.monotonic() < deadline:
        # Its ports stay open until the last thread has gone.
        if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1:
            return True
        time.sleep(0.05)
    return False
