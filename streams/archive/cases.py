"""Pairs the archive's notes with their labels, and never one patient's with another's."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from classifier.cases import Case, Note
from schemas.scale import fold
from streams.ordering import (
    NEW_REFERRAL_AFTER,
    is_another_referral,
    label_that_counts,
    may_be_two_patients,
    owner_of_label,
    revision_to_judge,
    tie_break,
)


class RevisionRow(NamedTuple):
    revised_at: float
    cancelled: bool
    stated_at: float
    text: str
    attributes: str
    written_at: float | None
    is_unread: bool

    @property
    def is_readable(self) -> bool:
        return bool(self.text.strip()) and not self.is_unread

    @property
    def received_at(self) -> float:
        return min(self.stated_at, self.revised_at)  # no later than it was sent


class LabelRow(NamedTuple):
    labelled_at: float
    recorded_at: float
    label: str | None
    is_acuity: bool
    corrects: float | None


@dataclass(frozen=True)
class ArchivedCase:
    referral_id: str
    received_at: float
    case: Case

    @property
    def place(self) -> tuple[float, int]:
        """Sorts cases in the order in which the monitor judges them."""
        return self.received_at, tie_break(self.referral_id)


def cases_of(
    referral_id: str, revisions: Iterable[Any], labels: Iterable[Any]
) -> Iterator[ArchivedCase]:
    """One for each referral that has had this id: the note as triaged, with its label."""
    referrals = _referrals_among(map(RevisionRow._make, revisions))
    receipts = [
        (min(r.received_at for r in own if not r.cancelled), own[0].revised_at) for own in referrals
    ]
    labels_of: dict[int | None, list[LabelRow]] = {}
    for row in map(LabelRow._make, labels):
        owner = owner_of_label(row.labelled_at, row.recorded_at, receipts) if receipts[1:] else 0
        labels_of.setdefault(owner, []).append(row)
    for number, own in enumerate(referrals):
        received_at, live = receipts[number][0], [row for row in own if not row.cancelled]
        # An earlier referral with this id may have left the archive before its label.
        since = received_at - NEW_REFERRAL_AFTER
        given = [row for row in labels_of.get(number, ()) if row.recorded_at >= since]
        if not given or own[-1].cancelled or (label := label_that_counts(given).label) is None:
            continue
        first = next(row for row in given if row.label is not None)
        changes = [first, *(row for row in given if not row.is_acuity)]  # a re-triage is none
        distinct = len({fold(row.label) for row in changes if row.label is not None})
        last_received_at = max(row.received_at for row in live)
        if len({row.text for row in live}) == 1:  # a resend, whatever its time
            last_received_at = received_at
        is_disputed = len(referrals) > 1 and distinct > 1
        if is_disputed or may_be_two_patients(received_at, last_received_at, distinct):
            continue
        chosen = revision_to_judge(live, first.labelled_at, first.recorded_at)
        if chosen.is_readable:
            note = Note(chosen.text, json.loads(chosen.attributes))
            yield ArchivedCase(referral_id, received_at, Case(note, label))


def _referrals_among(revisions: Iterable[RevisionRow]) -> list[list[RevisionRow]]:
    """A cancellation is about the latest, whatever time it gives."""
    referrals: list[list[RevisionRow]] = []
    for row in revisions:
        for known in reversed(referrals):
            if row.cancelled or not is_another_referral(row.received_at, known[0].received_at):
                known.append(row)
                break
        else:
            referrals += [] if row.cancelled else [[row]]
    return referrals
