"""The monitor's store in Redis. It holds ids, numbers and digests, and no patient text."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import redis
from more_itertools import unique_everseen

from schemas import InputError
from streams.monitoring.history.model_history import ModelHistory
from streams.monitoring.join.entry import Entry
from streams.monitoring.state.migrations import STATE_FORMAT, upgraded_history, upgraded_memory
from streams.monitoring.state.redis_connection import HASHES, NAMELESS, SORTED_SETS, RedisConnection
from streams.monitoring.state.state import State
from streams.monitoring.state.store import (
    Changes,
    QueuePlace,
    decode_entry,
    decode_history,
    encode,
)
from streams.ordering import tie_break

TIE_BREAK_BYTES = 8

log = logging.getLogger(__name__)


class RedisStore:
    def __init__(self, link: RedisConnection) -> None:
        self._link, self._key = link, link.key

    @property
    def _redis(self) -> Any:
        return self._link.client

    def info(self) -> dict[str, Any]:
        """Empty if Redis refuses. It classes INFO as dangerous, and bars many users from it."""
        with suppress(redis.ResponseError), self._link.following_failovers():
            return dict(self._redis.info())
        return {}

    def refuse_eviction(self) -> None:
        """An evicted key would lose outcomes in silence."""
        if (evicts := may_evict(info := self.info())) is None:
            how = "does not give its maxmemory-policy" if info else "refuses INFO"
            log.warning("Redis %s; make sure that it is set to noeviction", how)
        elif evicts:
            raise InputError(
                f"Redis may evict the monitor's keys ({info['maxmemory_policy']}); "
                "set its maxmemory-policy to noeviction"
            )

    def raise_test_alert(self, seconds: float) -> None:
        self._redis.set(self._key("test-alert"), 1, ex=math.ceil(seconds))

    def has_test_alert(self) -> bool:
        return bool(self._redis.exists(self._key("test-alert")))

    def state(self) -> State:
        return self._link.state()

    def entries(self, referral_ids: Sequence[str]) -> list[Entry | None]:
        # redis-py takes several times as long to encode text as we do.
        keys = [id_.encode() for id_ in referral_ids]
        stored = self._redis.hmget(self._key("entries"), keys) if keys else []
        return [decode_entry(entry) if entry else None for entry in stored]

    def all_entries(self) -> Iterator[tuple[str, Entry]]:
        """In pieces, so that the monitor is not held up. A scan may give a key twice."""
        pairs = unique_everseen(
            self._redis.hscan_iter(self._key("entries"), count=5000), itemgetter(0)
        )
        return ((id_.decode(), decode_entry(entry)) for id_, entry in pairs if entry)

    def queue(self, start: int, count: int) -> list[QueuePlace]:
        members = self._redis.zrange(self._key("queue"), start, start + count - 1, withscores=True)
        return [
            QueuePlace(score, member[TIE_BREAK_BYTES:].decode())
            for member, score in members
            if member
        ]

    def expiring(self, now: float, count: int) -> list[str]:
        due = self._redis.zrangebyscore(self._key("expiry"), "-inf", f"({now}", start=0, num=count)
        return [referral_id.decode() for referral_id in due]

    def memory(self, version: str) -> bytes | None:
        stored = self._redis.hget(self._key("watches"), version)
        return (
            upgraded_memory(stored, lambda: self._redis.hget(self._key("chronicles"), version))
            if stored
            else None
        )

    def history(self, version: str) -> ModelHistory:
        stored = self._redis.hget(self._key("chronicles"), version)
        return decode_history(upgraded_history(stored)) if stored else ModelHistory()

    def commit(self, changes: Changes) -> bool:
        with self._link.following_failovers(), self._redis.pipeline() as transaction:
            try:
                keys = [self._key(name) for name in HASHES + SORTED_SETS]
                transaction.watch(self._key("state"), *keys)
                stored_format, revision = self._link.read("revision")
                if (revision or b"").decode() != changes.read_at_revision:
                    return False
                if not revision and self._redis.exists(self._key("state"), *keys):
                    log.warning("Redis has lost part of the state, so all is rebuilt from Kafka")
                transaction.multi()
                if not revision:
                    transaction.delete(*keys)
                if not revision or stored_format < STATE_FORMAT:
                    for key in keys[: len(HASHES)]:
                        transaction.hset(key, NAMELESS, "")
                    for key in keys[len(HASHES) :]:
                        transaction.zadd(key, {NAMELESS: math.inf})
                self._write(transaction, changes)
                transaction.execute()
            except redis.WatchError:
                return False
        return True

    def _write(self, transaction: Any, changes: Changes) -> None:
        state, entries = changes.state, {id_.encode(): e for id_, e in changes.entries.items()}
        transaction.hset(
            self._key("state"),
            mapping={"format": STATE_FORMAT, "revision": state.revision, "state": encode(state)},
        )
        for name in changes.dropped_versions:
            transaction.hdel(self._key("watches"), name)
            transaction.hdel(self._key("chronicles"), name)
        if changes.memories:
            transaction.hset(self._key("watches"), mapping=changes.memories)
        for version, history in changes.histories.items():
            transaction.hset(self._key("chronicles"), version, encode(history))
        if entries:
            transaction.hset(
                self._key("entries"), mapping={id_: encode(e) for id_, e in entries.items()}
            )
        if changes.dequeued:
            transaction.zrem(self._key("queue"), *map(_member, changes.dequeued))
        if changes.enqueued:
            transaction.zadd(self._key("queue"), {_member(p): p.at for p in changes.enqueued})
            transaction.zrem(
                self._key("expiry"), *(p.referral_id.encode() for p in changes.enqueued)
            )
        if resting := {id_: e.expires_at for id_, e in entries.items() if e.queued_at is None}:
            transaction.zadd(self._key("expiry"), resting)
        if changes.expired:
            transaction.hdel(self._key("entries"), *changes.expired)
            transaction.zrem(self._key("expiry"), *changes.expired)


def may_evict(info: dict[str, Any]) -> bool | None:
    """None if it does not say. A hosted Redis may leave out its limit, or its policy too."""
    if info.get("maxmemory") == 0:
        return False
    # The volatile-* policies evict only keys with a time to live, and the state has none.
    policy = info.get("maxmemory_policy")
    return policy.startswith("allkeys") if policy else None


def _member(place: QueuePlace) -> bytes:
    """Redis orders members of one score by their bytes, so the tie-break goes first."""
    return tie_break(place.referral_id).to_bytes(TIE_BREAK_BYTES) + place.referral_id.encode()
