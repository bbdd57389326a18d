"""Gives each referral its place in the queue. That is its `received_at`, if that can be used."""

import math

from streams.monitoring.join.entries import Entries
from streams.monitoring.join.entry import Entry
from streams.monitoring.join.late_senders import HISTORY_AFTER
from streams.monitoring.join.watermark import Arrival, Watermark
from streams.times import CLOCK_SKEW_SECONDS


def place(entry: Entry, watermark: Watermark) -> None:
    received_at, sent_at = entry.receipt
    entry.moved_to = None
    if received_at <= sent_at + CLOCK_SKEW_SECONDS:
        watermark.note_receipt(min(received_at, sent_at), sent_at)
    if received_at > sent_at:
        entry.moved_to = _beside(sent_at, received_at)
    elif received_at < watermark.frontier - HISTORY_AFTER and not entry.passed:
        entry.is_history = True
    elif received_at < watermark.frontier:  # among those sent with it, it waits no longer than they
        entry.moved_to = _beside(sent_at, received_at)


def note_arrivals(entries: Entries, watermark: Watermark, now: float) -> None:
    """Those that a batch has placed hold the queue back until they have settled."""
    placed: dict[bool, list[tuple[float, float, float, float]]] = {False: [], True: []}
    for referral_id, entry in entries.changed.items():
        at = entry.queued_at
        if at is not None and at != entries.stored_places[referral_id]:
            (_, sent_at), is_ours = entry.receipt, entry.forecasts[0].is_ours
            times = at, entry.predicted_at or 0.0, sent_at * is_ours, sent_at
            placed[entry.is_loaded and not entry.moved_to].append(times)
    for is_load, own in placed.items():
        if own:
            places, recorded, asked, sent = zip(*own, strict=True)
            watermark.note(Arrival(min(places), max(recorded), now, max(asked), sent[0] * is_load))


def _beside(time: float, received_at: float) -> float:
    """Within milliseconds of `time`, so that referrals that are moved together keep their order."""
    return time + math.copysign(math.log1p(abs(received_at - time)), received_at - time) / 1000
