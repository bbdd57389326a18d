"""Ports on the loopback interface."""

import socket

from tests.servers.errors import ServerError

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def require_free(port: int, name: str) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise ServerError(
            f"{name} cannot listen on {LOOPBACK}:{port}: the port is taken. "
            "Stop the program that is using it, and try again."
        ) from error
