"""What has become of the referrals, over all model versions."""

import msgspec
from msgspec.structs import astuple


class Counts(msgspec.Struct):
    predictions: int = 0  # distinct referrals
    labels: int = 0  # distinct referrals
    judged: int = 0
    with_notes: int = 0  # of those
    errors: int = 0
    under_triaged: int = 0
    under_triaged_by_two_or_more: int = 0  # levels
    waiting: int = 0
    matched: int = 0
    manual_triage: int = 0
    cancelled: int = 0
    passed: int = 0  # have had their turn
    passed_unlabelled: int = 0
    late_labels: int = 0
    overrides: int = 0  # labels that differ from the prediction, judged or not
    late_overrides: int = 0
    assumed_agreed: int = 0  # judged without a label
    set_aside: int = 0  # had a label in time, and could not be judged fairly
    history: int = 0  # came long after their time
    future_times: int = 0
    reused_ids: int = 0
    unknown_labels: int = 0
    changed_after_turn: int = 0
    expired: int = 0
    expired_unmatched: int = 0
    erased: int = 0
    dead_letters: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(*map(sum, zip(astuple(self), astuple(other), strict=True)))
