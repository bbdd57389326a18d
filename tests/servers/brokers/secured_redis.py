"""Redis that speaks only TLS and wants a password."""

from pathlib import Path

from redis import Redis, RedisError

from tests.servers import programs
from tests.servers.brokers.redis_server import OPTIONS, RedisServer
from tests.servers.certificates import Certificates
from tests.servers.ports import LOOPBACK


class SecuredRedis(RedisServer):
    has_image = False

    def __init__(self, folder: Path, certificates: Certificates, password: str) -> None:
        super().__init__(folder)
        self._certificates, self._password = certificates, password

    @property
    def url(self) -> str:
        return f"rediss://{self.address}/0"

    def answers(self) -> bool:
        access = {"password": self._password, "ssl_ca_certs": str(self._certificates.authority)}
        try:
            with Redis.from_url(self.url, socket_timeout=2, retry=None, **access) as client:
                return bool(client.ping())
        except RedisError:
            return False

    def _prepare_command(self) -> list[str]:
        pem = str(self._certificates.server)
        return [
            *(str(programs.redis_server()), "--bind", LOOPBACK, "--port", "0", *OPTIONS),
            *("--tls-port", str(self.port), "--tls-cert-file", pem, "--tls-key-file", pem),
            *("--tls-auth-clients", "no", "--requirepass", self._password),
        ]
