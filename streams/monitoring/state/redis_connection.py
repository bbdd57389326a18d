"""The way to the monitor's Redis, and the version of what it holds."""

from typing import Any, TypeVar

import msgspec
import redis

from schemas import InputError
from streams.monitoring.state.summary import StateSummary

STATE_FORMAT = 1
TIMEOUT_SECONDS = 10

Part = TypeVar("Part", bound=StateSummary)


class RedisConnection:
    def __init__(self, url: str, prefix: str, **access: str) -> None:
        self.client: Any = redis.Redis.from_url(
            url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS, **access
        )
        self.prefix, self.state_key = prefix, f"{prefix}:state"

    def read(self, part: type[Part]) -> Part:
        stored_format, state = self.client.hmget(self.state_key, ["format", "state"])
        if state is None:
            return part()
        if int(stored_format) > STATE_FORMAT:
            raise InputError("a newer Triagewatch wrote the state in Redis; upgrade this one")
        return msgspec.msgpack.decode(state, type=part)
