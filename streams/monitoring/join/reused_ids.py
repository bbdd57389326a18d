"""Keeps apart the referrals that share an id, and their labels, whatever order they are read in."""

from streams.monitoring.join.entry import Decision, Entry
from streams.ordering import NEW_REFERRAL_AFTER, Receipt, is_another_referral, owner_of_label

MAX_NAMESAKES = 16  # that wait at once


def referral_at(first: Entry, receipt: Receipt) -> Entry | None:
    """The one that a prediction is about, among an entry and its successors."""
    for entry in first.with_successors:
        if not is_another_referral(min(receipt), min(entry.receipt)):
            return entry
    return None


def owner_of(decision: Decision, first: Entry) -> Entry | None:
    """None if it is about a referral that is gone, or is history."""
    if first.namesake is None and first.successor is None:
        return first
    entries = first.with_successors
    receipts = [*(entry.receipt for entry in entries), *filter(None, [first.namesake])]
    number = owner_of_label(decision.labelled_at, decision.recorded_at, receipts)
    return entries[number] if number is not None and number < len(entries) else None


def put_aside(decision: Decision, entry: Entry) -> bool:
    """Keep a label that comes weeks after the first from replacing it."""
    first = entry.first_labelled_at
    is_spare = first is not None and decision.labelled_at > first + NEW_REFERRAL_AFTER
    if is_spare:
        entry.spare_decisions = [*entry.spare_decisions, decision][-MAX_NAMESAKES:]
    return is_spare


def labels_of_successor(old: Entry, receipt: Receipt) -> list[Decision]:
    """Take from `old` those that it had before the new referral was known."""

    def is_successors(decision: Decision) -> bool:
        times = decision.labelled_at, decision.recorded_at
        return owner_of_label(*times, [receipt, old.receipt]) == 0

    taken = [each for each in (old.decision, *old.spare_decisions) if each and is_successors(each)]
    if old.decision in taken:
        old.forget_labels()
    old.spare_decisions = []
    return taken
