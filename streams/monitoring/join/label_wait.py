"""How long a referral without a label may hold up those behind it."""

import math
from datetime import timedelta
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

HOUR = 3600.0
DAY = 24 * HOUR
SHORTEST_WAIT, LONGEST_WAIT = HOUR, 30 * DAY
# The waits that can be learned; each is a tenth longer than the last.
WAITS = np.geomspace(SHORTEST_WAIT, LONGEST_WAIT, 70)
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

Times = NDArray[np.float64]


class Turns(NamedTuple):
    """For each referral that leaves the head of the queue, whether its label came in time."""

    in_time: NDArray[np.bool_]

    @property
    def passed(self) -> int:
        return len(self.in_time)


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

    @property
    def learned_wait(self) -> float:
        covered = np.cumsum(self.delays)
        if not covered[-1]:
            return LONGEST_WAIT
        return float(WAITS[np.searchsorted(covered, SHARE_TO_WAIT_FOR * covered[-1])])

    def overdue(self, clock: float) -> tuple[int, int]:
        """In the warm-up: the latest referrals to outlast the learned wait, and those settled."""
        if self.first_hour is not None and clock // HOUR >= self.first_hour + WARM_UP_HOURS:
            return 0, 0
        last_hour, predicted, settled = (clock - self.learned_wait) // HOUR, 0, 0
        for hour in sorted(self.predicted, reverse=True):
            if hour <= last_hour and predicted < COHORT:
                predicted += self.predicted[hour]
                settled += self.settled.get(hour, 0)
        return predicted, settled

    def wait(self, label_wait: timedelta | None, clock: float) -> float:
        """The wait in seconds: `label_wait` if it is set. Infinite while it is too soon to say."""
        if label_wait is not None:
            return label_wait.total_seconds()
        predicted, settled = self.overdue(clock)
        return self.learned_wait if settled >= SHARE_TO_GIVE_UP_IN_WARM_UP * predicted else math.inf

    def turns(
        self, predicted_at: Times, labelled_at: Times, label_wait: timedelta | None, clock: float
    ) -> Turns:
        """Pass referrals, in queue order, up to the first that is still worth waiting for.

        `labelled_at` is NaN where there is no label yet.
        """
        wait = self.wait(label_wait, clock)
        labelled = ~np.isnan(labelled_at)
        holds_up = ~labelled & (clock - predicted_at <= wait)
        passed = int(holds_up.argmax()) if holds_up.any() else len(holds_up)
        # A set wait is a deadline, so a backlog gives the result that a live stream would have.
        # A learned one is an estimate, and a label that is here at its turn is always welcome.
        in_time = labelled if label_wait is None else labelled_at - predicted_at <= wait
        return Turns(in_time[:passed])

    def _tally(self, by_hour: dict[int, int], predicted_at: Times) -> None:
        assert self.first_hour is not None  # a prediction is noted before its label
        hours = (predicted_at // HOUR).astype(np.int64)
        early = hours[hours < self.first_hour + WARM_UP_HOURS]
        for hour, count in zip(*np.unique(early, return_counts=True), strict=True):
            by_hour[int(hour)] = by_hour.get(int(hour), 0) + int(count)
