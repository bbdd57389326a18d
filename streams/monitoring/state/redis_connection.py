"""The way to the monitor's Redis, and the part of it that `status` reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from redis import Redis, RedisError

from schemas import InputError
from streams.monitoring.state.migrations import STATE_FORMAT, upgraded_state
from streams.monitoring.state.redis_primary import PrimaryFinder
from streams.monitoring.state.state import State

# Redis keeps no empty key. So each has a member with no name, which shows that it is not lost.
HASHES, SORTED_SETS, NAMELESS = ("entries", "watches", "chronicles"), ("queue", "expiry"), ""


class RedisConnection:
    def __init__(
        self, url: str, prefix: str, sentinel_password: str | None = None, **access: str
    ) -> None:
        self.prefix, self._finder = prefix, PrimaryFinder(url, prefix, sentinel_password, **access)
        self._primary: tuple[Redis, str] | None = None

    @property
    def client(self) -> Any:
        return self._connected()[0]

    def key(self, name: str) -> str:
        return f"{self._connected()[1]}:{name}"

    @contextmanager
    def following_failovers(self) -> Iterator[None]:
        """After any fault, look for the primary again. An old connection may lead to a replica."""
        try:
            yield
        except RedisError:
            self._primary = None
            raise

    def value(self, key: str, version: str) -> bytes | None:
        stored: bytes | None = self.client.hget(self.key(key), version)
        return stored

    def read(self, field: str) -> tuple[int, bytes | None]:
        """The format, and a field of the state. There is none unless all the keys are whole."""
        with self.following_failovers(), self.client.pipeline() as reading:
            reading.hmget(self.key("state"), ["format", field])
            for key in HASHES:
                reading.hget(self.key(key), NAMELESS)
            for key in SORTED_SETS:
                reading.zscore(self.key(key), NAMELESS)
            (stored_format, value), *marks = reading.execute()
        stored_format = int(stored_format or 0)
        if stored_format > STATE_FORMAT:
            raise InputError("a newer Triagewatch wrote the state in Redis; upgrade this one")
        is_whole = stored_format == 1 or None not in marks
        return stored_format, value if is_whole else None

    def state(self) -> State:
        """A blank one if anything is lost, so that the monitor reads Kafka again."""
        stored_format, state = self.read("state")
        if state is None:
            return State()
        if stored_format < STATE_FORMAT:
            state = upgraded_state(state, self.value)
        return msgspec.msgpack.decode(state, type=State)

    def _connected(self) -> tuple[Redis, str]:
        primary = self._primary = self._primary or self._finder.connect()
        return primary
