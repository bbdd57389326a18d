"""The dead letters that nobody has dealt with, and sending their records again."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from kafka import OffsetAndMetadata, TopicPartition

from schemas import DeadLetter, InputError, Label, Scale
from schemas.ehr import EhrMapping, read_record
from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker, Publisher
from streams.kafka.partition_reader import PartitionReader
from streams.kafka.topics import Outgoing, Partition, Record
from streams.monitoring.state.state import State

# This consumer group's offsets mark how far the letters have been dealt with.
ROLE = "dead-letters"
# Records this near to each other are fetched in one read.
NEARBY = 1000


@dataclass
class Resubmission:
    sent: int = 0
    gone: int = 0  # from Kafka
    still_unusable: list[DeadLetter] = field(default_factory=list)


class DeadLetters:
    def __init__(self, broker: Broker) -> None:
        self._broker, self._topic = broker, broker.topics.dead_letters
        self._cluster, self._reader = Cluster(broker), PartitionReader(broker)

    @cached_property
    def _ends(self) -> dict[Partition, int]:
        """Not asked on opening, where a fault would leave the clients with nobody to close them."""
        return self._cluster.ends([self._topic])

    def close(self) -> None:
        self._reader.close()
        self._cluster.close()

    def waiting(self, latest: int | None = None) -> list[DeadLetter]:
        """One a record, with its latest reason: a crash or a rebuild reports a record again."""
        ends, starts = self._ends, self._cluster.beginnings([self._topic])
        committed, letters = self._cluster.committed(ROLE), {}
        for partition, end in ends.items():
            start = max(starts[partition], committed.get(partition, 0), end - (latest or end))
            for record in self._reader.between(partition, start, end):
                with suppress(InputError):  # somebody else wrote it
                    letter = DeadLetter.decode(record.value)
                    letters[letter.key] = letter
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
                publisher.publish(outgoing)
        self.dismiss()
        return done

    def dismiss(self) -> None:
        """Take off the list the letters that were there when it was first read."""
        offsets = {
            TopicPartition(*p): OffsetAndMetadata(at, "", -1) for p, at in self._ends.items()
        }
        if offsets:
            with closing(self._broker.consumer(ROLE)) as consumer:
                consumer.commit(offsets)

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
