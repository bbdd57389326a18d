"""Checks that the monitor is getting what it needs. Without labels it would see nothing wrong."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import NamedTuple

import msgspec

from schemas import DriftEvent
from streams.monitoring.checks.streaks import Streaks
from streams.monitoring.checks.warnings import CheckResult, Occasion, Warnings
from streams.monitoring.state.counts import Counts
from streams.times import DAY, HOUR

STALL_REFERRALS = 20
STALL_LABELS = 10  # that would usually have come with them
LABELS_REMEMBERED = 20
FIRST_LABEL_WITHIN = DAY
OLD_TIMES = (
    "Many referrals come over eight days after their received_at, so they are taken for history "
    "and are not checked. Mend the sender's clock, or have it send more often."
)


class Share(NamedTuple):
    """Too much is `limit` or more of a whole, which is read again when it has grown by `block`."""

    part_and_whole: Callable[[Counts], tuple[int, int]]
    limit: float
    summary: str
    block: int = 200


SHARE_CHECKS = {
    "label_coverage": Share(
        lambda c: (c.passed_unlabelled - c.late_labels, c.passed),
        0.5,
        "{:.0%} of recent referrals got no label in time.",
    ),
    "unknown_labels": Share(
        lambda c: (c.unknown_labels, c.matched),
        0.05,
        "{:.0%} of recent labels are not on the model's scale.",
    ),
    "manual_triage": Share(
        lambda c: (c.manual_triage, c.predictions),
        0.1,
        "{:.0%} of recent referrals needed manual triage.",
    ),
}
LATE_FOR_A_SET_WAIT = Share(
    lambda c: (c.late_labels, c.labels), 0.05, "{:.0%} of recent labels came too late to be judged."
)
# A learned wait gives up on slow confirmations by design, and on a quarter of overrides at most.
LATE_FOR_A_LEARNED_WAIT = Share(
    lambda c: (c.late_overrides, c.overrides),
    0.4,
    "{:.0%} of recent overrides came too late to be judged.",
    block=50,
)


class LabelHealth(msgspec.Struct):
    warnings: Warnings = msgspec.field(default_factory=Warnings)
    streaks: Streaks = msgspec.field(default_factory=Streaks)
    # Each share's two counts at its last reading.
    marks: dict[str, tuple[int, int]] = {}
    # The counts at the last match, and the time by which enough predictions had followed it.
    matched: int = 0
    predictions: int = 0
    unanswered_since: float | None = None
    referrals_a_label: float = 1.0

    def check(
        self,
        counts: Counts,
        label_wait: timedelta | None,
        wait: float,
        clock: float,
        occasion: Occasion,
        sends_history: bool = False,
    ) -> Iterator[DriftEvent]:
        """`wait` is the usual one. `clock` is NaN for a log that does not say when labels came."""
        late = LATE_FOR_A_LEARNED_WAIT if label_wait is None else LATE_FOR_A_SET_WAIT
        if label_wait is None:
            wait = 2 * wait if counts.matched else FIRST_LABEL_WITHIN
        shares = self._read_shares(counts, SHARE_CHECKS | {"late_labels": late})
        silence, old = self._read_silence(counts, wait, clock), OLD_TIMES if sends_history else None
        for result in (*shares, *silence, *self.streaks.read(), CheckResult("old_times", old)):
            yield from self.warnings.update(result, occasion)

    def _read_shares(self, counts: Counts, shares: dict[str, Share]) -> Iterator[CheckResult]:
        for name, share in shares.items():
            now = share.part_and_whole(counts)
            part, whole = (a - b for a, b in zip(now, self.marks.get(name, (0, 0)), strict=True))
            if whole < 0:  # the mark is of another share, as when label_wait has been unset
                pass
            elif part >= share.limit * max(share.block, whole):
                yield CheckResult(name, share.summary.format(part / max(part, whole)))
            elif whole < share.block:
                continue
            elif part < share.limit * whole * 0.75:  # between the two, a warning stays as it is
                yield CheckResult(name, None)
            self.marks[name] = now

    def _read_silence(self, counts: Counts, limit: float, clock: float) -> Iterator[CheckResult]:
        unanswered = counts.predictions - self.predictions
        if labels := counts.matched - self.matched:
            # A stall counts for little, or the next one would be taken for the usual.
            usual, kept = self.referrals_a_label, (1 - 1 / LABELS_REMEMBERED) ** labels
            lately = min(unanswered / labels, STALL_LABELS * usual)
            self.referrals_a_label = max(1, kept * usual + (1 - kept) * lately)
            self.matched, self.predictions = counts.matched, counts.predictions
            self.unanswered_since = None
            yield CheckResult("labels_stalled", None)
        elif unanswered >= max(STALL_REFERRALS, STALL_LABELS * self.referrals_a_label):
            self.unanswered_since = self.unanswered_since or clock
            if (silence := clock - self.unanswered_since) > limit:
                yield CheckResult(
                    "labels_stalled",
                    f"No label has come for {silence / HOUR:,.0f} hours, though {unanswered:,} "
                    "referrals have, so a change would go unseen.",
                )
