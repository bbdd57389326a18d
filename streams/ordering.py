"""Choices on which the monitor and the archive must agree."""

import math
from collections.abc import Sequence
from hashlib import sha256
from itertools import dropwhile
from typing import Protocol

from xxhash import xxh64_intdigest

from streams.times import CLOCK_SKEW_SECONDS, DAY, HOUR

# An amendment may give its own time as `received_at`. So long after the first, it is no amendment.
NEW_REFERRAL_AFTER = 14 * DAY

# Kafka counts milliseconds, and our revisions are timed a little after their records.
SAME_RECORD_SECONDS = 0.0005

# When a referral was received, and when its record was sent.
Receipt = tuple[float, float]


def tie_break(referral_id: str) -> int:
    """Orders referrals that share a time. Exports come sorted by site, which looks like drift."""
    return xxh64_intdigest(referral_id.encode())


class Revised(Protocol):
    @property
    def revised_at(self) -> float: ...
    @property
    def written_at(self) -> float | None: ...
    @property
    def is_readable(self) -> bool: ...


class Decided(Protocol):
    @property
    def label(self) -> object: ...
    @property
    def labelled_at(self) -> float: ...
    @property
    def is_acuity(self) -> bool: ...
    @property
    def corrects(self) -> float | None: ...


def revision_to_judge[AnyRevision: Revised](
    revisions: Sequence[AnyRevision], labelled_at: float, recorded_at: float
) -> AnyRevision:
    """The last before the first label, or else the first that could be read. They are in order.

    A note that was amended after triage gives the answer away. Where the sender has dated both,
    its own clock decides, so that a queue on the way changes nothing.
    """
    by_time = list({each.revised_at: each for each in revisions}.values())  # the last of each
    known = list(dropwhile(lambda each: not each.is_readable, by_time)) or by_time

    def time_of(revision: AnyRevision) -> float:
        written_at = revision.written_at if labelled_at < recorded_at else None
        return min(revision.revised_at, written_at or math.inf)

    return next((each for each in reversed(known) if time_of(each) < labelled_at), known[0])


def label_that_counts[AnyLabel: Decided](labels: Sequence[AnyLabel]) -> AnyLabel:
    """The latest; but of a visit's acuities the first, as a patient who gets worse is no error.

    Labels that share a time are in the order in which they came.
    """
    in_order = sorted(labels, key=lambda each: each.labelled_at)
    standing: dict[float | None, AnyLabel] = {}  # by when each was first given
    for each in in_order:
        if each.is_acuity:
            standing.setdefault(each.labelled_at, each)
        elif each.corrects in standing:
            standing[each.corrects] = each
        else:
            standing = {each.corrects or each.labelled_at: each}
    withdrawn = next(iter(standing.values()))
    return next((each for each in standing.values() if each.label is not None), withdrawn)


def is_another_referral(received_at: float, first_received_at: float) -> bool:
    """Whether an id that is known has been used again."""
    return abs(received_at - first_received_at) > NEW_REFERRAL_AFTER


def owner_of_label(labelled_at: float, recorded_at: float, among: Sequence[Receipt]) -> int | None:
    """Which of the referrals that share an id a label is about, if any."""
    possible = [n for n, each in enumerate(among) if each[0] <= labelled_at + CLOCK_SKEW_SECONDS]
    is_history = labelled_at < recorded_at - DAY  # so its record's time says nothing

    def distance(number: int) -> tuple[float, float]:
        received_at, sent_at = among[number]
        return 0 if is_history else abs(sent_at - recorded_at), -received_at

    return min(possible, key=distance, default=None)


def may_be_two_patients(first_received_at: float, last_received_at: float, labels: int) -> bool:
    """An id that is used again within days looks like an amendment, until its label changes too."""
    return labels > 1 and last_received_at > first_received_at + HOUR


def erased_mark(referral_id: str) -> str:
    """Stands for a referral that has been erased, without holding its id."""
    return f"erased {sha256(referral_id.encode()).hexdigest()[:32]}"
