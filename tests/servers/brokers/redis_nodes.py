"""Redis as a replica, a Sentinel or a node of a Cluster."""

from pathlib import Path

from redis import Redis

from tests.servers import programs
from tests.servers.brokers.redis_server import RedisServer
from tests.servers.ports import LOOPBACK, free_port

FAILS_AFTER_MS = 3000  # or a busy machine would pass for a failure


class RedisNode(RedisServer):
    has_image = False

    def __init__(self, folder: Path, *options: object) -> None:
        super().__init__(folder)
        self._options = ["--repl-diskless-sync-delay", "0", *map(str, options)]

    def ask(self, *command: object) -> object:
        with Redis(LOOPBACK, self.port, decode_responses=True) as client:
            return client.execute_command(*command)

    def _prepare_command(self) -> list[str]:
        return [*super()._prepare_command(), *self._options]


class RedisClusterNode(RedisNode):
    def __init__(self, folder: Path) -> None:
        self.bus_port = free_port()
        timeout = "--cluster-node-timeout", FAILS_AFTER_MS
        super().__init__(
            folder, "--cluster-enabled", "yes", "--cluster-port", self.bus_port, *timeout
        )


class RedisSentinel(RedisNode):
    GROUP = "triage"

    def __init__(self, folder: Path, primary: RedisServer) -> None:
        super().__init__(folder)
        self._primary = primary

    @property
    def url(self) -> str:
        """The first address leads nowhere."""
        return f"redis+sentinel://{LOOPBACK}:{free_port()},{self.address}/{self.GROUP}/0"

    def _prepare_command(self) -> list[str]:
        config = self.folder / "sentinel.conf"
        config.write_text(
            f"bind {LOOPBACK}\nport {self.port}\n"
            f"sentinel monitor {self.GROUP} {LOOPBACK} {self._primary.port} 1\n"
            f"sentinel down-after-milliseconds {self.GROUP} {FAILS_AFTER_MS}\n"
            f"sentinel failover-timeout {self.GROUP} {5 * FAILS_AFTER_MS}\n"
        )
        return [str(programs.redis_server()), str(config), "--sentinel"]
