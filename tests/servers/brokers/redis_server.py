"""Redis, set up as the monitor needs it: append-only, and never evicting."""

import shlex

from redis import Redis, RedisError

from tests.servers import programs
from tests.servers.container import Image
from tests.servers.ports import LOOPBACK
from tests.servers.server import Server

IMAGE = "redis:8-alpine"
OPTIONS = ("--appendonly", "yes", "--maxmemory-policy", "noeviction", "--save", "")


class RedisServer(Server):
    name = "Redis"

    @property
    def url(self) -> str:
        return f"redis://{self.address}/0"

    def answers(self) -> bool:
        try:
            with Redis(LOOPBACK, self.port, socket_timeout=2, retry=None) as client:
                return bool(client.ping())
        except RedisError:
            return False

    def _image(self) -> Image:
        return Image(IMAGE, 6379, command=shlex.join(["redis-server", *OPTIONS]))

    def _prepare_command(self) -> list[str]:
        program = str(programs.redis_server())
        return [program, "--bind", LOOPBACK, "--port", str(self.port), *OPTIONS]
