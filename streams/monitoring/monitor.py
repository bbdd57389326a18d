"""One batch of the monitor, from records to published events. It knows no Kafka or Redis."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from more_itertools import map_reduce

from schemas import DeadLetter, DriftEvent, Erasure, InputError, Label, ModelEvent, Prediction
from schemas.events import NO_MODEL
from streams.kafka.topics import Outgoing, Partition, Record, RecordRange, Topics
from streams.monitoring.checks.warnings import Occasion
from streams.monitoring.drift.model_monitor import Moment
from streams.monitoring.join.join import Join, as_columns
from streams.monitoring.judging import Judging
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.state import Cursor, State
from streams.monitoring.state.store import Changes, Store
from streams.monitoring.versions import Handover, Versions


@dataclass(frozen=True)
class PartitionEnds:
    """Where every partition ended at one time. One that is read to there is read to that time."""

    at: float
    ends: Mapping[Partition, int]
    topic_ids: Mapping[str, str] = field(default_factory=dict)
    # Partitions that Kafka has lost the end of, with the stored offset that showed it.
    shrunk: Mapping[Partition, int] = field(default_factory=dict)


class Monitor:
    def __init__(
        self,
        store: Store,
        rules: MonitorRules,
        topics: Topics,
        publish: Callable[[Sequence[Outgoing]], None],
    ) -> None:
        self._store, self._rules, self._topics, self._publish = store, rules, topics, publish

    def step(
        self,
        ranges: Sequence[RecordRange],
        ends_seen: PartitionEnds,
        now: float,
        erase: Sequence[str] = (),
    ) -> bool:
        """Apply the records exactly once. Return whether the queue has more to let out.

        The order is what makes a crash harmless:
        1. Read the state, and drop the records that its cursors have passed.
        2. Compute. A crash here has changed nothing.
        3. Write state, cursors and outbox at once, unless another monitor has; then start over.
        4. Publish the outbox, and clear it. After a crash the next step sends the same bytes.
        Only then may the caller acknowledge the records.
        """
        while True:
            changes = _begin(self._store.state())
            has_more = self._compute(changes, ranges, ends_seen, now, erase)
            if self._store.commit(changes):
                break
        state = changes.state
        if state.outbox:
            self._publish(state.outbox)
            state.outbox = []
            self._store.commit(_begin(state))  # if refused, the other monitor has the outbox
        return has_more

    def _compute(
        self,
        changes: Changes,
        ranges: Sequence[RecordRange],
        ends_seen: PartitionEnds,
        now: float,
        erase: Sequence[str],
    ) -> bool:
        state, topics = changes.state, self._topics
        if ends_seen.ends:  # which `erase` has none of: it is no sign that a monitor runs
            state.stepped_at = now
        records = _take_new(state, ranges, ends_seen, now)
        versions = Versions(state.versions, self._rules)
        join = Join(self._store, changes, versions, self._rules, now)
        judging = Judging(self._store, changes, self._rules)
        dead_letters: list[DeadLetter] = []
        handovers: list[Handover] = []

        kinds, messages = topics.kinds, []
        for record in records:
            try:
                messages.append((kinds[record.topic].decode(record.value), record))
            except InputError as fault:
                dead_letters.append(record.dead_letter(fault))
        if erase := [*erase, *(m.referral_id for m, _ in messages if isinstance(m, Erasure))]:
            join.erase(erase)
            judging.forget(set(erase))
        ids = [m.referral_id for m, _ in messages if isinstance(m, Prediction | Label)]
        erased = join.erased_among(ids)
        join.load(referral_id for referral_id in ids if referral_id not in erased)
        for message, record in messages:
            if isinstance(message, Prediction | Label) and message.referral_id in erased:
                continue
            try:
                if isinstance(message, Prediction):
                    join.add_prediction(message, record)
                    handovers += versions.notice_return(message)
                elif isinstance(message, Label):
                    join.add_label(message, record)
                elif isinstance(message, ModelEvent):
                    handovers += versions.follow(message, now)
            except InputError as fault:
                dead_letters.append(record.dead_letter(fault))
        dead_letters += join.unknown_labels(topics.labels)
        events = [event for handover in handovers for event in judging.restate(handover)]
        found = _judge(join, versions, judging, now)
        events += [event for event in found if not versions.is_retired(event.model_version)]
        events += self._check_labels(state, now)

        state.dead_letters += len(dead_letters)
        state.outbox += [Outgoing.to(topics.dead_letters, letter) for letter in dead_letters]
        state.outbox += [
            Outgoing.to(topics.drift if event.scope == "incident" else topics.drift_signals, event)
            for event in events
        ]
        return join.has_more

    def _check_labels(self, state: State, now: float) -> Iterator[DriftEvent]:
        health, latest, counts = state.label_health, state.versions.latest, state.join.counts
        occasion = Occasion(latest or NO_MODEL, state.findings.of(latest).judged, now)
        waits = health.read_waits(counts, state.join.delays, self._rules.label_wait, state.clock)
        for result in (*health.read_shares(counts), *waits):
            yield from health.warnings.update(result, occasion)


def _judge(join: Join, versions: Versions, judging: Judging, now: float) -> Iterator[DriftEvent]:
    for name, forecasts in map_reduce(join.new_forecasts, lambda each: each.version).items():
        model, rows = versions.model(name), np.array([each.probabilities for each in forecasts])
        occasion = Occasion(model.version, judging.changes.state.findings.of(name).judged, now)
        yield from judging.note_predictions(model, rows, ([occasion] * len(rows)).__getitem__)
    for name, own in map_reduce(join.advance(), lambda each: each.forecast.version).items():
        moments = [Moment(each.referral_id, now) for each in own]
        yield from judging.judge(versions.model(name), as_columns(own), moments.__getitem__)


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
