"""One batch of the monitor, from records to published events. It knows no Kafka or Redis."""

import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from schemas import DriftEvent, Erasure, InputError, Message
from schemas.events import NO_MODEL
from streams.kafka.topics import Outgoing, Partition, Record, RecordRange, Topics
from streams.monitoring.checks.warnings import Occasion
from streams.monitoring.join.batches import batch_of
from streams.monitoring.join.entries import Entries
from streams.monitoring.join.join import Join
from streams.monitoring.join.queue import Queue
from streams.monitoring.judging import Judging
from streams.monitoring.notes.notes import Notes
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.owner import Owner
from streams.monitoring.state.state import Cursor, State
from streams.monitoring.state.store import Changes, Store
from streams.monitoring.versions import Versions


@dataclass(frozen=True)
class PartitionEnds:
    """Where every partition ended at one time. One that is read to there is read to that time."""

    at: float
    ends: Mapping[Partition, int]
    topic_ids: Mapping[str, str] = field(default_factory=dict)
    # Partitions that Kafka has lost the end of, with the stored offset that showed it.
    shrunk: Mapping[Partition, int] = field(default_factory=dict)
    answered_to: float = math.inf  # see `InferenceProgress`
    archived_to: float = math.inf  # see `ArchiveProgress`
    owner: Owner = field(default_factory=Owner)


class Monitor:
    def __init__(
        self,
        store: Store,
        rules: MonitorRules,
        topics: Topics,
        publish: Callable[[Sequence[Outgoing]], None],
        notes: Notes | None = None,
    ) -> None:
        self._store, self._rules, self._topics, self._publish = store, rules, topics, publish
        self._notes = notes or Notes()
        self.raised: list[DriftEvent] = []  # by the last step, with what a topic is not told

    def step(self, ranges: Sequence[RecordRange], ends_seen: PartitionEnds, now: float) -> bool:
        """Apply the records exactly once. Return whether the queue has more to let out.

        The order is what makes a crash harmless:
        1. Read the state, and drop the records that its cursors have passed.
        2. Compute. A crash here has changed nothing.
        3. Write state, cursors and outbox at once, unless another monitor has; then start over.
        4. Publish the outbox, and clear it. After a crash the next step sends the same bytes.
        Only then may the caller acknowledge the records.
        """
        while True:
            changes = _begin(_whole_state(self._store))
            has_more = self._compute(changes, ranges, ends_seen, now)
            if self._store.commit(changes):
                break
        state = changes.state
        if state.outbox:
            self._publish(state.outbox)
            state.outbox = []
            self._store.commit(_begin(state))  # if refused, the other monitor has the outbox
        return has_more

    def _compute(
        self, changes: Changes, ranges: Sequence[RecordRange], ends_seen: PartitionEnds, now: float
    ) -> bool:
        state, topics, rules = changes.state, self._topics, self._rules
        state.owner = state.owner.confirmed_by(ends_seen.owner)
        state.stepped_at, records = now, _take_new(state, ranges, ends_seen, now)
        entries = Entries(self._store, changes, now + rules.retention.total_seconds())
        versions = Versions(state.versions, rules, state.findings.worth)
        judging = Judging(self._store, changes, rules, self._notes)
        kinds = topics.kinds
        messages = [(_decoded(kinds[record.topic], record), record) for record in records]
        if erasures := [each.referral_id for each, _ in messages if type(each) is Erasure]:
            entries.erase(erasures)
            judging.forget(set(erasures))
        join = Join(entries, state.join, versions, state.label_health.streaks, now)
        handovers, dead_letters = join.read(messages, topics)
        judging.drop(versions.dropped)
        queue = Queue(self._store, changes, entries, rules)
        noted, turns = queue.advance(now, ends_seen.answered_to, ends_seen.archived_to)
        entries.expire(now)

        in_order = batch_of(noted + join.second_opinions, versions, Notes(), now)
        found = list(judging.note_predictions(in_order))
        found += judging.judge(batch_of(turns, versions, self._notes, now)) if turns else ()
        events = [event for handover in handovers for event in judging.restate(handover)]
        events += [event for event in found if not versions.was_withdrawn(event.model_version)]
        if noted:
            versions.note_latest(noted[-1].forecast.version)
        latest = state.versions.latest
        occasion = Occasion(latest or NO_MODEL, state.findings.of(latest).judged, now)
        waits = rules.label_wait, state.join.wait, state.clock
        sends_history = state.join.late_senders.sends_history(state.clock)
        events += state.label_health.check(state.join.counts, *waits, occasion, sends_history)

        self.raised = events
        state.dead_letters += len(dead_letters)
        state.outbox += [Outgoing.to(topics.dead_letters, letter) for letter in dead_letters]
        state.outbox += [
            Outgoing.to(topics.drift if event.scope == "incident" else topics.drift_signals, event)
            for event in events
        ]
        return queue.has_more


def erase_from_store(store: Store, referral_ids: Sequence[str]) -> None:
    """That and nothing else, so it needs none of the running monitor's settings."""
    while True:
        changes = _begin(_whole_state(store))
        Entries(store, changes, expires_at=0.0).erase(referral_ids)
        Judging(store, changes, MonitorRules(), Notes()).forget(set(referral_ids))
        if store.commit(changes):
            return


def hand_store_to(owner: Owner, store: Store) -> None:
    while True:
        changes = _begin(_whole_state(store))
        changes.state.owner = owner
        if store.commit(changes):
            return


def _decoded(kind: type[Message], record: Record) -> Message | InputError:
    try:
        return kind.decode(record.value)
    except InputError as fault:
        return fault


def _whole_state(store: Store) -> State:
    """Storing a blank state clears whatever is left of a lost one, which must not be read."""
    while not (state := store.state()).revision:
        store.commit(_begin(state))
    return state


def _begin(state: State) -> Changes:
    changes = Changes(state, read_at_revision=state.revision)
    # Random, because a counter would repeat itself after Redis is restored from a backup.
    state.revision = uuid.uuid4().hex
    return changes


def _take_new(
    state: State, ranges: Sequence[RecordRange], ends_seen: PartitionEnds, now: float
) -> list[Record]:
    """Move the cursors on, and return the records that they passed over.

    A span that starts beyond its cursor is left: those before it must be fetched first.
    """
    for topic, topic_id in ends_seen.topic_ids.items():
        if state.topic_ids.setdefault(topic, topic_id) != topic_id:  # it was made again
            state.topic_ids[topic] = topic_id
            state.cursors = {p: cursor for p, cursor in state.cursors.items() if p.topic != topic}
    for partition in ends_seen.ends:
        cursor = state.cursors.setdefault(partition, Cursor())
        if ends_seen.shrunk.get(partition) == cursor.offset:
            state.cursors[partition] = Cursor()
    new: list[Record] = []
    for span in ranges:
        cursor = state.cursors.setdefault(span.partition, Cursor())
        if span.start <= cursor.offset < span.end:
            records = [record for record in span.records if record.offset >= cursor.offset]
            new += records
            cursor.offset = span.end
            if records:
                cursor.time = min(records[-1].time, now)
    for partition, end in ends_seen.ends.items():
        cursor = state.cursors[partition]
        if cursor.offset >= end:
            cursor.time = max(cursor.time, ends_seen.at)
    return new
