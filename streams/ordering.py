"""Choices on which the monitor and the archive must agree."""

from collections.abc import Collection, Sequence
from hashlib import sha256

from xxhash import xxh64_intdigest

from streams.times import CLOCK_SKEW_SECONDS, DAY, HOUR

# An amendment may give its own time as `received_at`. So long after the first, it is no amendment.
NEW_REFERRAL_AFTER = 14 * DAY

# When a referral was received, and when its record was sent.
Receipt = tuple[float, float]


def tie_break(referral_id: str) -> int:
    """Orders referrals that share a time. Exports come sorted by site, which looks like drift."""
    return xxh64_intdigest(referral_id.encode())


def revision_to_judge(revised_at: Collection[float], first_labelled_at: float) -> float:
    """The last revision before the first label, or else the earliest.

    A note that was amended after triage gives the answer away.
    """
    before = [time for time in revised_at if time < first_labelled_at]
    return max(before) if before else min(revised_at)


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
