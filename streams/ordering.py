"""Choices on which the monitor and the archive must agree."""

from collections.abc import Collection
from hashlib import sha256

from xxhash import xxh64_intdigest


def tie_break(referral_id: str) -> int:
    """Orders referrals that share a time. Exports come sorted by site, which looks like drift."""
    return xxh64_intdigest(referral_id.encode())


def revision_to_judge(revised_at: Collection[float], first_labelled_at: float) -> float:
    """The last revision before the first label, or else the earliest.

    A note that was amended after triage gives the answer away.
    """
    before = [time for time in revised_at if time < first_labelled_at]
    return max(before) if before else min(revised_at)


def erased_mark(referral_id: str) -> str:
    """Stands for a referral that has been erased, without holding its id."""
    return f"erased {sha256(referral_id.encode()).hexdigest()[:32]}"
