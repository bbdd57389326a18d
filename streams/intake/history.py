"""Finds a referral's earlier records on the referrals topic, which is the only store of them."""

from bisect import insort
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from cachetools import LRUCache

from schemas import Label
from schemas.ehr import EhrMapping, Intake, ids_in, read_record
from schemas.updates import Update
from streams.intake.visit import MAX_UPDATES
from streams.kafka.topics import Record

# Before the record in hand. It bounds the memory, and the wait after a restart.
RECORDS_REMEMBERED = 200_000
CACHE_BYTES = 32_000_000
_BYTES_A_RECORD = 2_000  # that Python adds to one that has been read
# Records on other partitions that are this much newer may still have been sent first.
_OVERLAP_SECONDS = 60.0


class Address(NamedTuple):
    """Sorts a referral's records in the same way for every worker."""

    time: float
    offset: int
    partition: int

    @classmethod
    def of(cls, record: Record) -> Address:
        return cls(record.time, record.offset, record.partition)


def place_among(addresses: Sequence[Address], record: Record) -> int | None:
    """Not by its time, which a record that was sent with none gets anew at each reading."""
    places = (
        n for n, each in enumerate(addresses) if each[1:] == (record.offset, record.partition)
    )
    return next(places, None)


class RecordSource(Protocol):
    """The whole topic, whichever of its partitions are this worker's."""

    def unseen(self, in_hand: Sequence[Record], until: float) -> Iterator[Record]:
        """The records that have been neither in hand nor given before, up to about that time."""

    def starting_at(self, partition: int, offset: int) -> Iterable[Record]:
        """That record, if Kafka still has it, and perhaps some that follow."""


class ReferralHistory:
    """Keeps where each referral's records are, and only the latest few in memory."""

    def __init__(self, mapping: EhrMapping, source: RecordSource | None) -> None:
        self._mapping, self._source = mapping, source
        self._addresses: dict[str, list[Address]] = {}
        self._noted = 0
        self._records = LRUCache[tuple[int, int], Record](CACHE_BYTES, _size_of_record)
        self._intakes = LRUCache[tuple[int, int], Intake](CACHE_BYTES, _size_of_intake)

    def catch_up(self, batch: Sequence[tuple[Record, Intake]]) -> None:
        """Make the history of these records whole."""
        records = [record for record, _ in batch]
        until = max(record.time for record in records) + _OVERLAP_SECONDS
        for record in self._source.unseen(records, until) if self._source else ():
            self._note(record, ids_in(record.value, self._mapping))
        for record, intake in batch:
            self._note(record, {referral.referral_id for referral in intake.referrals})
            self._keep(record.partition, record.offset, intake)
        if self._noted > RECORDS_REMEMBERED // 4:
            self._forget(before=min(record.time for record in records))

    def addresses(self, referral_id: str) -> Sequence[Address]:
        return self._addresses.get(referral_id, ())

    def updates_at(self, address: Address, referral_id: str) -> list[Update]:
        referrals = self._intake_at(address.partition, address.offset).referrals
        return [each.as_update for each in referrals if each.referral_id == referral_id]

    def labels_of(self, referral_id: str) -> Iterator[Label]:
        """Those that came in its records."""
        for _, offset, partition in self.addresses(referral_id):
            labels = self._intake_at(partition, offset).labels
            yield from (each for each in labels if each.referral_id == referral_id)

    def _intake_at(self, partition: int, offset: int) -> Intake:
        if (intake := self._intakes.get((partition, offset))) is not None:
            return intake
        record = self._records.get((partition, offset))
        if record is None and self._source:
            for each in self._source.starting_at(partition, offset):
                self._cache(each)
                record = each if each.offset == offset else record
        intake = read_record(record.value, self._mapping) if record else Intake()
        self._keep(partition, offset, intake)
        return intake

    def _note(self, record: Record, referral_ids: Iterable[str]) -> None:
        self._cache(record)
        for referral_id in referral_ids:
            known = self._addresses.setdefault(referral_id, [])
            if len(known) <= MAX_UPDATES and place_among(known, record) is None:
                insort(known, Address.of(record))
                self._noted += 1

    def _cache(self, record: Record) -> None:
        if _size_of_record(record) < CACHE_BYTES:
            self._records[record.partition, record.offset] = record

    def _keep(self, partition: int, offset: int, intake: Intake) -> None:
        if _size_of_intake(intake) < CACHE_BYTES:
            self._intakes[partition, offset] = intake

    def _forget(self, before: float) -> None:
        """Whole referrals, those that have been quiet longest first."""
        self._noted, room = 0, RECORDS_REMEMBERED
        past = [each for each in self._addresses.items() if each[1][-1].time < before]
        for referral_id, addresses in sorted(past, key=lambda each: each[1][-1], reverse=True):
            if (room := room - len(addresses)) < 0:
                del self._addresses[referral_id]


def _size_of_record(record: Record) -> int:
    return len(record.value) + _BYTES_A_RECORD // 10


def _size_of_intake(intake: Intake) -> int:
    updates = [referral.as_update for referral in intake.referrals]
    text = sum(len(part.text) for update in updates for part in update.parts)
    return 2 * text + _BYTES_A_RECORD * (1 + len(intake.messages))
