"""Turns records of the referrals topic into whole referrals, for inference and the archive alike.

What a record makes of its referral follows from the topic alone, so every worker, before and after
a restart, comes to the same revisions.
"""

from collections import defaultdict
from collections.abc import Collection, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import NamedTuple

from cachetools import LRUCache

from schemas import DeadLetter, Label, Referral
from schemas.ehr import EhrMapping, Intake, read_record
from schemas.updates import Filing, Update
from streams.intake.history import Address, RecordSource, ReferralHistory, place_among
from streams.intake.numbers import filing_of, first_ids_of, patient_number_in
from streams.intake.relay import NO_CHANGE, NOT_OURS
from streams.intake.visit import CANCELLED, TOO_MANY, Content, content_of
from streams.kafka.topics import Record
from streams.ordering import SAME_RECORD_SECONDS

GIVEN_EARLY_KEPT = 10_000
MICROSECOND = 1e-6

_Answer = tuple[Address, Content]


class Revision(NamedTuple):
    referral: Referral
    address: Address
    revised_at: float  # microseconds after its record, so that the one that knows more is later
    written_at: float | None = None  # by the sender's clock
    before: Content | None = None  # None if it is new, or must be answered in any case
    filing: Filing | None = None
    first_ids: tuple[str, ...] = ()  # of the visits that it began as, if it has updates


@dataclass
class Revisions:
    revisions: list[Revision] = field(default_factory=list)
    labels: list[tuple[Label, float]] = field(default_factory=list)  # with its record's time
    dead_letters: list[DeadLetter] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # the cause of each
    lost: list[str] = field(default_factory=list)


class RevisionReader:
    def __init__(self, mapping: EhrMapping, source: RecordSource | None = None) -> None:
        """With no `source`, the records that it is given are all that there are."""
        self._mapping, self._history = mapping, ReferralHistory(mapping, source)
        self._has_updates = False  # a site that sends only whole referrals needs no history
        self._given_early = LRUCache[str, _Answer](GIVEN_EARLY_KEPT)

    def read(self, records: Sequence[Record]) -> Revisions:
        """Safe to repeat."""
        batch = [(record, read_record(record.value, self._mapping)) for record in records]
        if any(referral.ehr_update for _, intake in batch for referral in intake.referrals):
            self._has_updates = True
            batch.sort(key=lambda pair: Address.of(pair[0]))
        if self._has_updates and batch:
            self._history.catch_up(batch)
        reading = _Batch(self._history, self._given_early)
        for record, intake in batch:
            reading.add(record, intake)
        return reading.finish()


class _Batch:
    def __init__(self, history: ReferralHistory, given_early: MutableMapping[str, _Answer]) -> None:
        self._history, self._given_early = history, given_early
        self._found = Revisions()
        self._updates = cache(self._updates_by_record)
        self._content = cache(self._content_after)
        self._places = defaultdict[str, list[int]](list)  # of ours, among each referral's records
        self._given: dict[str, Content] = {}

    def add(self, record: Record, intake: Intake) -> None:
        found, strangers = self._found, set()
        # Those of one record cannot be told apart by their time, and make one revision.
        for referral_id, referral in {each.key: each for each in intake.referrals}.items():
            if referral.ehr_update is None:
                found.revisions.append(Revision(referral, Address.of(record), record.time))
            elif why_not := self._revise(referral_id, referral.ehr_update, record):
                found.left_out.append(why_not)
                if why_not == NOT_OURS:
                    strangers.add(referral_id)
        found.labels += [(each, record.time) for each in intake.labels if each.key not in strangers]
        found.left_out += intake.passed_over
        found.lost += intake.lost
        if intake.why_unusable:
            found.dead_letters.append(record.dead_letter(intake.why_unusable))

    def finish(self) -> Revisions:
        """Later records on other partitions may have been answered. The last word stays theirs."""
        for referral_id, ours in self._places.items():
            addresses = self._history.addresses(referral_id)
            final, count = self._content(referral_id, len(addresses)), len(addresses)
            if final is None or final == self._last_word(referral_id, ours):
                continue
            while self._content(referral_id, count - 1) == final:
                count -= 1
            last, own = addresses[count - 1], [addresses[place] for place in ours]
            in_its_partition = [each.offset for each in own if each.partition == last.partition]
            if last.offset <= max(in_its_partition, default=last.offset):  # or its turn will come
                self._give(referral_id, count, final, before=None)
                self._given_early[referral_id] = last, final
        return self._found

    def _last_word(self, referral_id: str, ours: Collection[int]) -> Content | None:
        """What this batch has said of it, or else what was said without this batch's records."""
        if referral_id in self._given:
            return self._given[referral_id]
        others = (each for n, each in enumerate(self._updates(referral_id)) if n not in ours)
        return content_of(list(chain.from_iterable(others)), self._first)

    def _revise(self, referral_id: str, update: Update, record: Record) -> str | None:
        """Return why it makes no revision, if it makes none."""
        addresses = self._history.addresses(referral_id)
        if (place := place_among(addresses, record)) is None:
            return TOO_MANY
        self._places[referral_id].append(place)
        before, content = self._content(referral_id, place), self._content(referral_id, place + 1)
        if content is None:
            return NOT_OURS if update.opens == "never" else NO_CHANGE
        has_taken_over = self._take_over(referral_id, place, update)
        if has_taken_over and content.cancelled and before is None:
            self._given[referral_id] = content
            return None
        numbers = {patient_number_in(self._first(referral_id, n)) for n in (place, place + 1)}
        # The first copy of a resubmitted one may be readable now, but was never answered.
        if record.is_resubmitted or has_taken_over or (len(numbers) > 1 and not content.cancelled):
            before = None
        if content == before:
            return None if self._pass_on_to_successor(referral_id, place) else NO_CHANGE
        if self._given_early.get(referral_id) != (addresses[place], content):
            self._give(referral_id, place + 1, content, before)
        self._given[referral_id] = content
        return None

    def _take_over(self, referral_id: str, place: int, update: Update) -> bool:
        """Cancel the referrals that it was known as. Return whether there were any."""
        named = {id_ for each in self._first(referral_id, place) for id_ in each.former_ids}
        formers = [id_ for id_ in update.former_ids if id_ not in named and self._updates(id_)]
        address = self._history.addresses(referral_id)[place]
        for former_id in formers:
            if self._content(former_id, None) != CANCELLED:
                self._give_for_another(former_id, CANCELLED, address)
            labels = () if update.is_whole else self._history.labels_of(former_id)
            self._found.labels += [(each.moved_to(referral_id), address.time) for each in labels]
        return bool(formers)

    def _pass_on_to_successor(self, referral_id: str, place: int) -> bool:
        """An update may come for a visit that has been merged. Return whether it changed that."""
        mergers = (each.merged_into for each in reversed(self._first(referral_id, place)))
        if not (successor := next(filter(None, mergers), None)):
            return False

        def as_before(other_id: str) -> list[Update]:
            return self._first(other_id, place if other_id == referral_id else None)

        content = self._content(successor, None)
        if content is None or content == content_of(self._first(successor), as_before):
            return False
        self._give_for_another(successor, content, self._history.addresses(referral_id)[place])
        return True

    def _give_for_another(self, referral_id: str, content: Content, cause: Address) -> None:
        at = max(cause.time, self._history.addresses(referral_id)[-1].time + SAME_RECORD_SECONDS)
        self._found.revisions.append(
            Revision(
                content.as_referral(referral_id), cause, at, None, None, *self._origin(referral_id)
            )
        )

    def _give(self, referral_id: str, count: int, content: Content, before: Content | None) -> None:
        address = self._history.addresses(referral_id)[count - 1]
        later_by = min((count - 1) * MICROSECOND, SAME_RECORD_SECONDS - 2 * MICROSECOND)
        times = (
            each.sent_at.timestamp() for each in self._first(referral_id, count) if each.sent_at
        )
        referral, written_at = content.as_referral(referral_id), max(times, default=None)
        self._given_early.pop(referral_id, None)
        at, origin = address.time + later_by, self._origin(referral_id, count)
        self._found.revisions.append(Revision(referral, address, at, written_at, before, *origin))

    def _origin(
        self, referral_id: str, count: int | None = None
    ) -> tuple[Filing | None, tuple[str, ...]]:
        filing = filing_of(self._history.addresses(referral_id), self._updates(referral_id)[:count])
        return filing, first_ids_of(referral_id, self._first(referral_id, count), self._first)

    def _content_after(self, referral_id: str, count: int | None) -> Content | None:
        return content_of(self._first(referral_id, count), self._first)

    def _first(self, referral_id: str, count: int | None = None) -> list[Update]:
        """The updates in that many of its records."""
        return list(chain.from_iterable(self._updates(referral_id)[:count]))

    def _updates_by_record(self, referral_id: str) -> list[list[Update]]:
        history = self._history
        return [history.updates_at(each, referral_id) for each in history.addresses(referral_id)]
