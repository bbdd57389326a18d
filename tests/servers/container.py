"""A server that runs in a Docker container."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from docker.errors import DockerException, NotFound
from docker.models.containers import Container as EngineContainer
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import DockerClient

from tests.servers.errors import UnavailableError
from tests.servers.ports import LOOPBACK


@dataclass(frozen=True)
class Image:
    name: str
    port: int
    command: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict)


@cache
def docker_runs() -> bool:
    # From inside a container, the engine's loopback ports are out of reach.
    if os.environ.get("TRIAGEWATCH_TEST_SERVERS") == "local" or Path("/.dockerenv").exists():
        return False
    try:
        return bool(DockerClient(timeout=10).client.ping())
    except DockerException, OSError:
        return False


class Container:
    """Records its id in `folder`, so that a later run can stop it."""

    def __init__(self, folder: Path) -> None:
        self._id_file = folder / "container"

    def start(self, image: Image, port: int, *, detached: bool) -> None:
        if stopped := self._ours():
            stopped.start()
            return
        if detached:
            # Ryuk would remove the container as soon as this process ends.
            testcontainers_config.ryuk_disabled = True
        container = DockerContainer(image.name, command=image.command, env=dict(image.environment))
        # A fixed port survives a restart. `with_bind_ports` cannot keep it to one interface.
        container.ports[f"{image.port}/tcp"] = (LOOPBACK, port)
        try:
            self._id_file.write_text(container.start().get_container_id())
        except DockerException as error:
            container.stop()
            raise UnavailableError(
                f"Docker could not run {image.name}. Set TRIAGEWATCH_TEST_SERVERS=local to do "
                f"without it.\n{error}"
            ) from error

    def is_running(self) -> bool:
        container = self._ours()
        return container is not None and container.status == "running"

    def stop(self, *, gracefully: bool) -> None:
        if container := self._ours():
            container.stop(timeout=30 if gracefully else 0)

    def remove(self) -> None:
        if container := self._ours():
            container.remove(force=True, v=True)
        self._id_file.unlink(missing_ok=True)

    def log(self) -> str:
        container = self._ours()
        return container.logs().decode(errors="replace") if container else ""

    def exists(self) -> bool:
        return self._id_file.exists()

    def _ours(self) -> EngineContainer | None:
        with suppress(FileNotFoundError, NotFound):
            container_id = self._id_file.read_text()
            return DockerClient().client.containers.get(container_id)
        return None
