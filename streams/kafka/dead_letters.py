"""The dead letters that nobody has dealt with, and sending their records again."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from sys import intern

from kafka.errors import InvalidTimestampError

from schemas import DeadLetter, InputError, Label, Scale
from schemas.ehr import EhrMapping, read_record
from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker, Publisher
from streams.kafka.offsets import OffsetCopy, commit_offsets
from streams.kafka.partition_reader import PartitionReader
from streams.kafka.topics import Outgoing, Partition, Record
from streams.monitoring.state.state import State

# This consumer group's offsets mark how far the letters have been dealt with.
ROLE = "dead-letters"
# Records this near to each other are fetched in one read.
NEARBY = 1000
LETTERS_AT_ONCE = 50_000


@dataclass
class Resubmission:
    sent: int = 0
    gone: int = 0  # from Kafka
    still_unusable: list[DeadLetter] = field(default_factory=list)


class DeadLetters:
    def __init__(self, broker: Broker, home: Path) -> None:
        self._broker, self._topic, self._home = broker, broker.topics.dead_letters, home
        self._cluster, self._reader = Cluster(broker), PartitionReader(broker)

    @cached_property
    def _ends(self) -> dict[Partition, int]:
        """Not asked on opening, where a fault would leave the clients with nobody to close them."""
        return self._cluster.ends([self._topic])

    def close(self) -> None:
        self._reader.close()
        self._cluster.close()

    def waiting(self) -> list[DeadLetter]:
        """One a record, with its latest reason: a crash or a rebuild reports a record again."""
        starts, letters = _starts(self._cluster, self._topic, self._home), dict[str, DeadLetter]()
        for partition, end in self._ends.items():
            found = _letters_in(self._reader.between(partition, starts[partition], end))
            letters |= {letter.key: letter for letter in found}
        return sorted(letters.values(), key=lambda each: (each.topic, each.partition, each.offset))

    def resubmit(self, monitor: State, mapping: EhrMapping) -> Resubmission:
        """Publish again each record that can now be read. The others stay on the list.

        A record keeps its time, so that it cannot outrank an amendment that came after it.
        """
        done = Resubmission()
        letters = [letter for letter in self.waiting() if letter.topic in self._broker.topics]
        with closing(Publisher(self._broker)) as publisher:
            for nearby in self._with_records(letters):
                outgoing = []
                for letter, record in nearby:
                    if record is None:
                        done.gone += 1
                        continue
                    try:
                        self._check(record, monitor, mapping)
                    except InputError as fault:
                        done.still_unusable.append(record.dead_letter(fault))
                        outgoing.append(Outgoing.to(self._topic, record.dead_letter(fault)))
                    else:
                        done.sent += 1
                        outgoing.append(
                            Outgoing(record.topic, letter.key, record.value, record.time)
                        )
                try:
                    publisher.publish(outgoing)
                except InvalidTimestampError:
                    raise InputError(
                        f"{nearby[0][0].topic} refuses a record as old as these; lift its "
                        "message.timestamp.before.max.ms, or have them sent again"
                    ) from None
        self.dismiss()
        return done

    def dismiss(self) -> None:
        """Take off the list the letters that were there when it was first read."""
        commit_offsets(self._broker, ROLE, self._ends)
        _offset_copy(self._cluster, self._topic, self._home).keep(self._ends)

    def _check(self, record: Record, monitor: State, mapping: EhrMapping) -> None:
        if record.topic == self._broker.topics.referrals:
            if reason := read_record(record.value, mapping).why_unusable:
                raise InputError(reason)
            return
        message = self._broker.topics.kinds[record.topic].decode(record.value)
        if isinstance(message, Label) and message.label is not None:
            scales = [Scale(v.classes) for v in monitor.versions.by_name.values() if v.classes]
            if scales and all(scale.index_of(message.label) is None for scale in scales):
                raise InputError(scales[-1].why_a_label_is_unknown)

    def _with_records(
        self, letters: list[DeadLetter]
    ) -> Iterator[list[tuple[DeadLetter, Record | None]]]:
        topics = {letter.topic for letter in letters}
        firsts, ends = self._cluster.beginnings(topics), self._cluster.ends(topics)
        for (partition, _), group in groupby(
            letters, lambda each: (Partition(each.topic, each.partition), each.offset // NEARBY)
        ):
            nearby = list(group)
            start = max(nearby[0].offset, firsts.get(partition, 0))
            end = min(nearby[-1].offset + 1, ends.get(partition, 0))
            found = {each.offset: each for each in self._reader.between(partition, start, end)}
            yield [(letter, found.get(letter.offset)) for letter in nearby]


class DeadLetterTally:
    """The waiting letters by topic and cause. It reads only what is new each time."""

    def __init__(self, broker: Broker, home: Path) -> None:
        self._broker, self._topic, self._home = broker, broker.topics.dead_letters, home
        self._counted_from: object = None
        self._next: dict[Partition, int] = {}
        self._causes: dict[str, tuple[str, str]] = {}

    def read(self, cluster: Cluster) -> tuple[Counter[tuple[str, str]], int]:
        """And how many are still to be read, after a flood."""
        ends, starts = cluster.ends([self._topic]), _starts(cluster, self._topic, self._home)
        if (origin := (starts, cluster.topic_ids([self._topic]))) != self._counted_from:
            self._counted_from, self._next, self._causes = origin, dict(starts), {}
        with closing(PartitionReader(self._broker)) as reader:
            for partition, start in self._next.items():
                end = max(start, min(ends.get(partition, 0), start + LETTERS_AT_ONCE))
                for letter in _letters_in(reader.between(partition, start, end)):
                    self._causes[letter.key] = intern(letter.topic), intern(letter.cause)
                self._next[partition] = end
        unread = sum(max(0, end - self._next.get(partition, 0)) for partition, end in ends.items())
        return Counter(self._causes.values()), unread


def has_dead_letters(broker: Broker, cluster: Cluster, home: Path) -> bool:
    topic = broker.topics.dead_letters
    starts = _starts(cluster, topic, home)
    return any(end > starts.get(partition, 0) for partition, end in cluster.ends([topic]).items())


def _offset_copy(cluster: Cluster, topic: str, home: Path) -> OffsetCopy:
    return OffsetCopy(home, ROLE, cluster.topic_ids([topic]))


def _starts(cluster: Cluster, topic: str, home: Path) -> dict[Partition, int]:
    committed = _offset_copy(cluster, topic, home).read() | cluster.committed(ROLE)
    return {p: max(first, committed.get(p, 0)) for p, first in cluster.beginnings([topic]).items()}


def _letters_in(records: Iterable[Record]) -> Iterator[DeadLetter]:
    for record in records:
        with suppress(InputError):  # somebody else wrote it
            yield DeadLetter.decode(record.value)
