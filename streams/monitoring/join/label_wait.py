"""How long a referral without a label may hold up those behind it."""

from __future__ import annotations

import math
from bisect import bisect_left
from datetime import timedelta
from itertools import accumulate
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:  # `status` reads this class, and does not load numpy
    import numpy as np
    from numpy.typing import NDArray

    Times = NDArray[np.float64]

HOUR = 3600.0
DAY = 24 * HOUR
SHORTEST_WAIT, LONGEST_WAIT = HOUR, 30 * DAY
# The waits that can be learned; each is a tenth longer than the last.
WAITS: list[float] = [
    SHORTEST_WAIT * (LONGEST_WAIT / SHORTEST_WAIT) ** (step / 69) for step in range(70)
]
SHARE_TO_WAIT_FOR = 0.99
# The last hundredth can be a tenth of the overrides, so the wait is longer than that by half.
WAIT_MARGIN = 1.5
# Delays fade by age and not by count, so that a busy week cannot erase a weekly export.
DELAY_HALF_LIFE = 30 * DAY
# Until then the slowest labels have not shown themselves, and the delays seen are too short.
WARM_UP_HOURS = 14 * 24
SHARE_TO_GIVE_UP_IN_WARM_UP = 0.95
COHORT = 200  # referrals
# For showing the delays. Each band ends at one of these, and a last one has no end.
DELAY_BANDS = (60.0, 600.0, HOUR, 4 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY, 14 * DAY, 30 * DAY)


class LabelDelays(msgspec.Struct):
    """Learns the labels' delays. All times are those at which messages were recorded."""

    delays: list[float] = msgspec.field(default_factory=lambda: [0.0] * len(WAITS))
    faded_at: float = 0.0
    labels_by_band: list[int] = msgspec.field(default_factory=lambda: [0] * (len(DELAY_BANDS) + 1))
    total_delay: float = 0.0
    # For each hour of the warm-up: the referrals predicted in it, and those of them settled.
    first_hour: int | None = None
    predicted: dict[int, int] = {}
    settled: dict[int, int] = {}

    def note_predictions(self, predicted_at: Times) -> None:
        if len(predicted_at):
            earliest = int(predicted_at.min() // HOUR)
            if self.first_hour is None or earliest < self.first_hour:
                self.first_hour = earliest
            self._tally(self.predicted, predicted_at)

    def note_settled(self, predicted_at: Times) -> None:
        """These referrals are no longer waited for: they have a label, or nothing to judge."""
        if len(predicted_at):
            self._tally(self.settled, predicted_at)

    def note_labels(self, predicted_at: Times, labelled_at: Times) -> None:
        import numpy as np

        if not len(predicted_at):
            return
        latest = max(self.faded_at, float(labelled_at.max()))
        kept = 0.5 ** ((latest - self.faded_at) / DELAY_HALF_LIFE)
        delays = np.maximum(labelled_at - predicted_at, 0)
        needed = np.searchsorted(WAITS[:-1], WAIT_MARGIN * delays)
        seen = np.bincount(needed, minlength=len(WAITS))
        self.delays = (kept * np.array(self.delays) + seen).tolist()
        self.faded_at = latest
        bands = np.bincount(np.searchsorted(DELAY_BANDS, delays), minlength=len(DELAY_BANDS) + 1)
        self.labels_by_band = (bands + self.labels_by_band).tolist()
        self.total_delay += float(delays.sum())

    def usual_wait(self, label_wait: timedelta | None) -> float:
        """In seconds: `label_wait` if it is set, and otherwise what the delays have taught."""
        if label_wait is not None:
            return label_wait.total_seconds()
        covered = list(accumulate(self.delays))
        if not covered[-1]:
            return LONGEST_WAIT
        return WAITS[bisect_left(covered, SHARE_TO_WAIT_FOR * covered[-1])]

    def overdue(self, clock: float) -> tuple[int, int]:
        """In the warm-up: the latest referrals to outlast the learned wait, and those settled."""
        if self.first_hour is not None and clock // HOUR >= self.first_hour + WARM_UP_HOURS:
            return 0, 0
        last_hour, predicted, settled = (clock - self.usual_wait(None)) // HOUR, 0, 0
        for hour in sorted(self.predicted, reverse=True):
            if hour <= last_hour and predicted < COHORT:
                predicted += self.predicted[hour]
                settled += self.settled.get(hour, 0)
        return predicted, settled

    def wait(self, label_wait: timedelta | None, clock: float) -> float:
        """The usual wait, but infinite while it is too soon to trust a learned one."""
        predicted, settled = self.overdue(clock) if label_wait is None else (0, 0)
        is_trusted = settled >= SHARE_TO_GIVE_UP_IN_WARM_UP * predicted
        return self.usual_wait(label_wait) if is_trusted else math.inf

    def turns(
        self, predicted_at: Times, labelled_at: Times, label_wait: timedelta | None, clock: float
    ) -> NDArray[np.bool_]:
        """Pass referrals, in queue order, up to the first that is still worth waiting for.

        Say of each whether its label came in time. `labelled_at` is NaN where none has come.
        """
        wait = self.wait(label_wait, clock)
        labelled = labelled_at > -math.inf
        holds_up = ~labelled & (clock - predicted_at <= wait)
        passed = int(holds_up.argmax()) if holds_up.any() else len(holds_up)
        # A set wait is a deadline, so a backlog gives the result that a live stream would have.
        # A learned one is an estimate, and a label that is here at its turn is always welcome.
        in_time = labelled if label_wait is None else labelled_at - predicted_at <= wait
        return in_time[:passed]

    def _tally(self, by_hour: dict[int, int], predicted_at: Times) -> None:
        assert self.first_hour is not None  # a prediction is noted before its label
        hours = (predicted_at // HOUR).astype(int)
        for hour in hours[hours < self.first_hour + WARM_UP_HOURS].tolist():
            by_hour[hour] = by_hour.get(hour, 0) + 1
