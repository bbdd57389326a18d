"""The way to the monitor's Redis, and the part of it that `status` reads."""

from typing import Any

import msgspec
import redis

from schemas import InputError
from streams.monitoring.state.migrations import STATE_FORMAT, upgraded_state
from streams.monitoring.state.state import State

TIMEOUT_SECONDS = 10


class RedisConnection:
    def __init__(self, url: str, prefix: str, **access: str) -> None:
        self.client: Any = redis.Redis.from_url(
            url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS, **access
        )
        self.prefix, self.state_key = prefix, f"{prefix}:state"

    def value(self, key: str, version: str) -> bytes | None:
        stored: bytes | None = self.client.hget(f"{self.prefix}:{key}", version)
        return stored

    def state(self) -> State:
        stored_format, state = self.client.hmget(self.state_key, ["format", "state"])
        if state is None:
            return State()
        if int(stored_format) > STATE_FORMAT:
            raise InputError("a newer Triagewatch wrote the state in Redis; upgrade this one")
        if int(stored_format) < STATE_FORMAT:
            state = upgraded_state(state, self.value)
        return msgspec.msgpack.decode(state, type=State)
