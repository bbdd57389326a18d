"""Checks that the monitor is getting what it needs. Without labels it would see nothing wrong."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

import msgspec

from streams.monitoring.checks.warnings import CheckResult, Warnings
from streams.monitoring.join.label_wait import COHORT, DAY, HOUR, LabelDelays
from streams.monitoring.state.counts import Counts

SHARE_BLOCK = 200  # referrals between two readings of a share
STALL_REFERRALS = 20
FIRST_LABEL_WITHIN = DAY
FEW_LABELS = 0.5


class Share(NamedTuple):
    """Too much is `limit` or more of `whole` being `part`. Both name one of the counts."""

    part: str
    whole: str
    limit: float
    summary: str


SHARE_CHECKS = {
    # `label_wait = auto` gives up on under one label in a hundred.
    "late_labels": Share(
        "late_labels", "labels", 0.05, "{:.0%} of recent labels came too late to be judged."
    ),
    "label_coverage": Share(
        "passed_unlabelled",
        "passed",
        FEW_LABELS,
        "{:.0%} of recent referrals got no label in time.",
    ),
    "unknown_labels": Share(
        "unknown_labels", "matched", 0.05, "{:.0%} of recent labels are not on the model's scale."
    ),
    "manual_triage": Share(
        "manual_triage", "predictions", 0.1, "{:.0%} of recent referrals needed manual triage."
    ),
}


class LabelHealth(msgspec.Struct):
    warnings: Warnings = msgspec.field(default_factory=Warnings)
    # Each share's two counts at its last reading.
    marks: dict[str, tuple[int, int]] = {}
    # The counts at the last match, and the time by which enough predictions had followed it.
    matched: int = 0
    predictions: int = 0
    unanswered_since: float | None = None

    def read_shares(self, counts: Counts) -> Iterator[CheckResult]:
        for name, share in SHARE_CHECKS.items():
            now = getattr(counts, share.part), getattr(counts, share.whole)
            part, whole = (a - b for a, b in zip(now, self.marks.get(name, (0, 0)), strict=True))
            if part >= share.limit * max(SHARE_BLOCK, whole):
                yield CheckResult(name, share.summary.format(part / max(part, whole)))
            elif whole < SHARE_BLOCK:
                continue
            elif part < share.limit * whole / 2:  # between the two, a warning stays as it is
                yield CheckResult(name, None)
            self.marks[name] = now

    def read_waits(
        self, counts: Counts, delays: LabelDelays, label_wait: timedelta | None, clock: float
    ) -> Iterator[CheckResult]:
        if counts.matched != self.matched:
            self.matched, self.predictions = counts.matched, counts.predictions
            self.unanswered_since = None
            yield CheckResult("labels_stalled", None)
        unanswered = counts.predictions - self.predictions
        if unanswered >= STALL_REFERRALS:
            self.unanswered_since = self.unanswered_since or clock
            limit = delays.usual_wait(label_wait)
            if label_wait is None:
                limit = 2 * limit if counts.matched else FIRST_LABEL_WITHIN
            if (silence := clock - self.unanswered_since) > limit:
                yield CheckResult(
                    "labels_stalled",
                    f"No label has come for {silence / HOUR:,.0f} hours, though {unanswered:,} "
                    "referrals have, so a change would go unseen.",
                )
        # In the warm-up the queue waits for missing labels, and no referral passes unlabelled.
        predicted, settled = delays.overdue(clock) if label_wait is None else (0, 0)
        summary = None
        if predicted >= COHORT and settled < FEW_LABELS * predicted:
            summary = f"Only {settled / predicted:.0%} of the first referrals have a label so far."
        yield CheckResult("first_labels", summary)
