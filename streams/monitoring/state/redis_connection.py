"""The way to the monitor's Redis, and the part of it that `status` reads."""

from typing import Any

import msgspec
import redis

from schemas import InputError
from streams.monitoring.state.migrations import STATE_FORMAT, upgraded_state
from streams.monitoring.state.state import State

TIMEOUT_SECONDS = 10
# Redis keeps no empty key. So each has a member with no name, which shows that it is not lost.
HASHES, SORTED_SETS, SENTINEL = ("entries", "watches", "chronicles"), ("queue", "expiry"), ""


class RedisConnection:
    def __init__(self, url: str, prefix: str, **access: str) -> None:
        self.client: Any = redis.Redis.from_url(
            url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS, **access
        )
        self.prefix, self.state_key = prefix, f"{prefix}:state"

    def value(self, key: str, version: str) -> bytes | None:
        stored: bytes | None = self.client.hget(f"{self.prefix}:{key}", version)
        return stored

    def read(self, field: str) -> tuple[int, bytes | None]:
        """The format, and a field of the state. There is none unless all the keys are whole."""
        with self.client.pipeline() as reading:
            reading.hmget(self.state_key, ["format", field])
            for key in HASHES:
                reading.hget(f"{self.prefix}:{key}", SENTINEL)
            for key in SORTED_SETS:
                reading.zscore(f"{self.prefix}:{key}", SENTINEL)
            (stored_format, value), *sentinels = reading.execute()
        stored_format = int(stored_format or 0)
        if stored_format > STATE_FORMAT:
            raise InputError("a newer Triagewatch wrote the state in Redis; upgrade this one")
        is_whole = stored_format == 1 or None not in sentinels
        return stored_format, value if is_whole else None

    def state(self) -> State:
        """A blank one if anything is lost, so that the monitor reads Kafka again."""
        stored_format, state = self.read("state")
        if state is None:
            return State()
        if stored_format < STATE_FORMAT:
            state = upgraded_state(state, self.value)
        return msgspec.msgpack.decode(state, type=State)
