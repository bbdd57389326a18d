"""The life of a server, wherever it runs."""

import shutil
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Self

from tests.servers.container import Container, Image, docker_runs
from tests.servers.errors import ServerError
from tests.servers.ports import LOOPBACK, free_port, require_free
from tests.servers.process import Process

# Generous, for a JVM on a busy machine.
START_TIMEOUT_S = 180


class Server(ABC):
    """Keeps its port and its data from `stop` or `kill` to the next `start`, until `remove`.

    It owns `folder`. A detached server outlives this process, and another object with the same
    folder can stop it. In a `with` block it is started, and then removed.
    """

    name: ClassVar[str]
    has_image: ClassVar[bool] = True

    def __init__(self, folder: Path, port: int | None = None, *, detached: bool = False) -> None:
        self.folder = folder.resolve()
        self.port = port or free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self._detached = detached
        self._process = Process(self.folder)

    def start(self) -> None:
        """Return once the server answers."""
        require_free(self.port, self.name)
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.has_image and docker_runs():
            Container(self.folder).start(self._image(), self.port, detached=self._detached)
        else:
            self._process.start(self._prepare_command(), detached=self._detached)
        deadline = time.monotonic() + START_TIMEOUT_S
        while not self.answers():
            if not self.is_running() or time.monotonic() > deadline:
                self.kill()
                log = self._runner.log()[-3000:]
                raise ServerError(f"{self.name} did not start. Its log ends:\n{log}")
            time.sleep(0.1)

    def stop(self) -> None:
        """Shut down cleanly."""
        self._runner.stop(gracefully=True)

    def kill(self) -> None:
        """End at once, as in a crash."""
        self._runner.stop(gracefully=False)

    def remove(self) -> None:
        """End the server and delete its data."""
        self._runner.remove()
        shutil.rmtree(self.folder, ignore_errors=True)

    def is_running(self) -> bool:
        return self._runner.is_running()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.remove()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    @property
    def _runner(self) -> Container | Process:
        container = Container(self.folder)
        return container if container.exists() else self._process

    @abstractmethod
    def answers(self) -> bool:
        """Say whether a client's request succeeds now."""

    def _image(self) -> Image:
        raise NotImplementedError("only a server that `has_image` is asked")

    @abstractmethod
    def _prepare_command(self) -> list[str]:
        """Get the programs and the folder ready, and return what starts the process."""
