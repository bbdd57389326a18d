"""Where the monitor keeps things between batches, and the in-memory kind that replay uses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Protocol

import msgspec
from sortedcontainers import SortedSet

from streams.monitoring.history.model_history import ModelHistory
from streams.monitoring.join.entry import Entry
from streams.monitoring.state.state import State
from streams.ordering import tie_break

encode = msgspec.msgpack.Encoder().encode
decode_state = msgspec.msgpack.Decoder(State).decode
decode_history = msgspec.msgpack.Decoder(ModelHistory).decode
decode_entry = msgspec.msgpack.Decoder(Entry).decode


class QueuePlace(NamedTuple):
    at: float
    referral_id: str


@dataclass
class Changes:
    """One batch's writes. An entry is either in the queue or counting down to its expiry."""

    state: State
    read_at_revision: str
    entries: dict[str, Entry] = field(default_factory=dict)
    dequeued: list[QueuePlace] = field(default_factory=list)
    enqueued: list[QueuePlace] = field(default_factory=list)
    expired: list[str] = field(default_factory=list)  # or erased
    memories: dict[str, bytes] = field(default_factory=dict)
    histories: dict[str, ModelHistory] = field(default_factory=dict)
    dropped_versions: list[str] = field(default_factory=list)

    def history(self, version: str, store: Store) -> ModelHistory:
        """To be changed in place."""
        if version not in self.histories:
            self.histories[version] = store.history(version)
        return self.histories[version]


class Store(Protocol):
    def state(self) -> State: ...

    def entries(self, referral_ids: Sequence[str]) -> list[Entry | None]: ...

    def all_entries(self) -> Iterator[tuple[str, Entry]]: ...

    def queue(self, start: int, count: int) -> list[QueuePlace]:
        """Places in the order of judging: by time, then by `tie_break`."""

    def expiring(self, now: float, count: int) -> list[str]: ...

    def memory(self, version: str) -> bytes | None:
        """A snapshot of its `ModelMonitor`."""

    def history(self, version: str) -> ModelHistory: ...

    def commit(self, changes: Changes) -> bool:
        """Write all of `changes`, or nothing if the state has moved since it was read."""


class MemoryStore:
    """Keeps bytes, as Redis does, so that a batch that is not committed leaves no trace."""

    def __init__(self) -> None:
        self._state = encode(State())
        self._entries: dict[str, bytes] = {}
        self._queue = SortedSet(key=lambda p: (p.at, tie_break(p.referral_id)))
        self._expiry = SortedSet()
        self._memories: dict[str, bytes] = {}
        self._histories: dict[str, bytes] = {}

    def state(self) -> State:
        return decode_state(self._state)

    def entries(self, referral_ids: Sequence[str]) -> list[Entry | None]:
        stored = map(self._entries.get, referral_ids)
        return [decode_entry(entry) if entry else None for entry in stored]

    def all_entries(self) -> Iterator[tuple[str, Entry]]:
        return ((id_, decode_entry(entry)) for id_, entry in list(self._entries.items()))

    def queue(self, start: int, count: int) -> list[QueuePlace]:
        return list(self._queue.islice(start, start + count))

    def expiring(self, now: float, count: int) -> list[str]:
        due = self._expiry.irange(maximum=(now, ""))
        return [referral_id for _, referral_id in islice(due, count)]

    def memory(self, version: str) -> bytes | None:
        return self._memories.get(version)

    def history(self, version: str) -> ModelHistory:
        stored = self._histories.get(version)
        return decode_history(stored) if stored else ModelHistory()

    def commit(self, changes: Changes) -> bool:
        if self.state().revision != changes.read_at_revision:
            return False
        self._state = encode(changes.state)
        for name in changes.dropped_versions:
            self._memories.pop(name, None)
            self._histories.pop(name, None)
        self._memories |= changes.memories
        self._histories |= {name: encode(each) for name, each in changes.histories.items()}
        for place in changes.dequeued:
            self._queue.remove(place)
        self._queue.update(changes.enqueued)
        for referral_id, entry in changes.entries.items():
            self._drop(referral_id)
            self._entries[referral_id] = encode(entry)
            if entry.queued_at is None:
                self._expiry.add((entry.expires_at, referral_id))
        for referral_id in changes.expired:
            self._drop(referral_id)
        return True

    def _drop(self, referral_id: str) -> None:
        if stored := self._entries.pop(referral_id, None):
            self._expiry.discard((decode_entry(stored).expires_at, referral_id))
