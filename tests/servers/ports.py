"""Ports on the loopback interface."""

import socket
from collections.abc import Iterator
from itertools import islice

from tests.servers.errors import ServerError

LOOPBACK = "127.0.0.1"
# Below the ports that Linux and macOS give to outgoing connections, one of which could otherwise
# take a server's port before it starts or while it is stopped.
PORTS = range(20_000, 32_000)
BLOCK_SIZE = 50


def free_port(count: int = 1) -> int:
    """The first of `count` consecutive ports, which no other call is given, in any process."""
    while ports := list(islice(_ours, count)):
        if ports[-1] - ports[0] == count - 1 and all(map(_is_free, ports)):
            return ports[0]
    raise ServerError(f"No port from {PORTS[0]} to {PORTS[-1]} is free on {LOOPBACK}.")


def require_free(port: int, name: str) -> None:
    if not _is_free(port):
        raise ServerError(
            f"{name} cannot listen on {LOOPBACK}:{port}: the port is taken. "
            "Stop the program that is using it, and try again."
        )


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def _claim_blocks() -> Iterator[int]:
    """A process owns a block of ports by holding the first of them until it ends."""
    claims = []
    for first in PORTS[::BLOCK_SIZE]:
        claim = socket.socket()
        try:
            claim.bind((LOOPBACK, first))
        except OSError:
            claim.close()
            continue
        claims.append(claim)
        yield from range(first + 1, first + BLOCK_SIZE)


_ours = _claim_blocks()
