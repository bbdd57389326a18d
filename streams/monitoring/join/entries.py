"""The entries that one batch has read and changed, with their places in the queue."""

import math
from collections.abc import Iterable, Sequence

from streams.monitoring.join.entry import Entry
from streams.monitoring.state.store import Changes, QueuePlace, Store
from streams.ordering import erased_mark

EXPIRIES_PER_BATCH = 4096


class Entries:
    """Nothing is stored until `changes` is committed. New entries last until `expires_at`."""

    def __init__(self, store: Store, changes: Changes, expires_at: float) -> None:
        self._store, self._changes, self._expires_at = store, changes, expires_at
        self._counts, self.changed = changes.state.join.counts, changes.entries
        self._entries: dict[str, Entry] = {}
        self.stored_places: dict[str, float | None] = {}

    def __getitem__(self, referral_id: str) -> Entry:
        return self._entries[referral_id]

    def load(self, referral_ids: Iterable[str]) -> None:
        """Fetch them in one round trip, before they are used."""
        wanted = [id_ for id_ in dict.fromkeys(referral_ids) if id_ not in self._entries]
        for referral_id, entry in zip(wanted, self._store.entries(wanted), strict=True):
            self._entries[referral_id] = entry or self.new()
            self.stored_places[referral_id] = entry.queued_at if entry else None

    def to_change(self, referral_id: str) -> Entry:
        entry = self.changed[referral_id] = self._entries[referral_id]
        return entry

    def new(self) -> Entry:
        return Entry(self._expires_at)

    def replace(self, referral_id: str, entry: Entry) -> Entry:
        self._entries[referral_id] = entry
        return self.to_change(referral_id)

    def erase(self, referral_ids: Sequence[str]) -> None:
        """Replace each entry by a mark that never expires. The counts keep what it added."""
        self.load([*referral_ids, *map(erased_mark, referral_ids)])
        for referral_id in dict.fromkeys(referral_ids):
            mark = self.to_change(erased_mark(referral_id))
            self._counts.erased += math.isfinite(mark.expires_at)
            mark.expires_at = math.inf
            self._entries[referral_id] = Entry(math.inf)
            self._changes.expired.append(referral_id)
            if (place := self.stored_places[referral_id]) is not None:
                self._changes.dequeued.append(QueuePlace(place, referral_id))
                self._counts.waiting -= 1
        join = self._changes.state.join
        if join.held_up and join.held_up.referral_id in referral_ids:
            join.held_up = None

    def erased_among(self, referral_ids: Sequence[str]) -> set[str]:
        if not self._counts.erased:
            return set()
        marks = {referral_id: erased_mark(referral_id) for referral_id in referral_ids}
        self.load(marks.values())
        return {id_ for id_, mark in marks.items() if math.isinf(self[mark].expires_at)}

    def update_queue(self) -> None:
        for referral_id, entry in self.changed.items():
            before, after = self.stored_places[referral_id], entry.queued_at
            if before != after:
                self._counts.waiting += (before is None) - (after is None)
                if before is not None:
                    self._changes.dequeued.append(QueuePlace(before, referral_id))
                if after is not None:
                    self._changes.enqueued.append(QueuePlace(after, referral_id))

    def expire(self, now: float) -> None:
        due, erased = self._store.expiring(now, EXPIRIES_PER_BATCH), set(self._changes.expired)
        due = [id_ for id_ in due if id_ not in self.changed and id_ not in erased]
        self._changes.expired += due
        self.load(due)
        for entry in map(self.__getitem__, due):
            self._counts.expired += 1
            self._counts.expired_unmatched += None in (entry.predicted_at, entry.label_recorded_at)
