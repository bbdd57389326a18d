"""Starts or stops an empty local Kafka and Redis on their usual ports."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from tests.servers import KafkaServer, RedisServer, ServerError
from tests.servers.ports import require_free
from tests.servers.server import Server

STATE = Path(__file__).parents[2] / ".services"


def start(servers: Sequence[Server]) -> None:
    """Start them all with no data, or leave none of them running."""
    for server in servers:
        if server.is_running():
            raise ServerError(
                f"{server.name} is already running on {server.address}. "
                "Run `make services-stop` first to start again with no data."
            )
        require_free(server.port, server.name)
    with ExitStack() as started:
        for server in servers:
            server.remove()
            started.enter_context(server)
        started.pop_all()
    for server in servers:
        print(f"{server.name} is ready on {server.address}")


def stop(servers: Sequence[Server]) -> None:
    for server in servers:
        state = "stopped" if server.is_running() else "was not running"
        server.remove()
        print(server.name, state)


def main() -> None:
    actions = {"start": start, "stop": stop}
    parser = argparse.ArgumentParser(prog="python -m tests.servers", description=__doc__)
    parser.add_argument("action", choices=actions)
    action = actions[parser.parse_args().action]
    redis = RedisServer(STATE / "redis", 6379, detached=True)
    kafka = KafkaServer(STATE / "kafka", 9092, detached=True)
    try:
        action([redis, kafka])
    except ServerError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
