"""How long a referral without a label may hold up those behind it."""

from __future__ import annotations

from bisect import bisect_left
from datetime import timedelta
from itertools import accumulate
from typing import TYPE_CHECKING

import msgspec

from streams.monitoring.state.counts import Counts
from streams.times import DAY, HOUR

if TYPE_CHECKING:  # `status` reads this class, and does not load numpy
    import numpy as np
    from numpy.typing import NDArray

# The waits that can be learned, from an hour to three months. Each is a tenth longer than the last.
WAITS: list[float] = [HOUR * 720 ** (step / 69) for step in range(82)]
WAIT_MARGIN = 1.5  # times the delay
# The share of labels to wait for, and the most that it may cost. A few that take weeks must not
# hold up the rest, and a long weekend is worth waiting out.
NEARLY_ALL, NEARLY_ALL_WITHIN = 0.99, 12 * HOUR
MOST, MOST_WITHIN = 0.95, 4 * DAY
# A change shows in the overrides, so most of those are waited for however long they take.
SHARE_OF_OVERRIDES = 0.75
# Delays fade by age and not by count, so that a busy week cannot erase a weekly export.
DELAY_HALF_LIFE = 30 * DAY
# Until a few overrides have come, the labels that are missing may be the overrides.
WARM_UP_OVERRIDES, WARM_UP_WAIT = 5, 14 * DAY
# For showing the delays. Each band ends at one of these, and a last one has no end.
DELAY_BANDS = (60.0, 600.0, HOUR, 4 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY, 14 * DAY, 30 * DAY)


class LabelDelays(msgspec.Struct):
    """Learns how long after a referral its label comes."""

    # How many labels need each of the `WAITS`, and how many overrides do.
    delays: list[float] = msgspec.field(default_factory=lambda: [0.0] * len(WAITS))
    override_delays: list[float] = msgspec.field(default_factory=lambda: [0.0] * len(WAITS))
    heard_to: float = 0.0  # the time of the newest label
    labels_by_band: list[int] = msgspec.field(default_factory=lambda: [0] * (len(DELAY_BANDS) + 1))
    total_delay: float = 0.0

    def note_labels(
        self,
        received_at: NDArray[np.float64],
        labelled_at: NDArray[np.float64],
        overrides: NDArray[np.bool_] | bool = False,
    ) -> None:
        import numpy as np

        if not len(received_at):
            return
        latest = max(self.heard_to, float(labelled_at.max()))
        kept = 0.5 ** ((latest - self.heard_to) / DELAY_HALF_LIFE)
        weights = 0.5 ** ((latest - labelled_at) / DELAY_HALF_LIFE)
        delays = np.maximum(labelled_at - received_at, 0)
        needed = np.searchsorted(WAITS[:-1], WAIT_MARGIN * delays)
        for known, own in ((self.delays, weights), (self.override_delays, weights * overrides)):
            known[:] = (kept * np.array(known) + np.bincount(needed, own, len(WAITS))).tolist()
        self.heard_to = latest
        bands = np.bincount(np.searchsorted(DELAY_BANDS, delays), minlength=len(DELAY_BANDS) + 1)
        self.labels_by_band = (bands + self.labels_by_band).tolist()
        self.total_delay += float(delays.sum())

    def usual_wait(self, label_wait: timedelta | None) -> float:
        """In seconds: `label_wait` if it is set, and otherwise what the delays have taught."""
        if label_wait is not None:
            return label_wait.total_seconds()
        if not any(self.delays):
            return WARM_UP_WAIT
        most = _wait_for(MOST, self.delays)
        if any(self.override_delays):  # or else the slow ones may be they
            most = max(min(most, MOST_WITHIN), _wait_for(SHARE_OF_OVERRIDES, self.override_delays))
        return max(most, min(_wait_for(NEARLY_ALL, self.delays), NEARLY_ALL_WITHIN))

    def often_take(self, seconds: float) -> bool:
        return any(self.delays) and _wait_for(MOST, self.delays) > seconds

    def wait(self, label_wait: timedelta | None, counts: Counts) -> float:
        """The usual wait, once it can be trusted."""
        usual = self.usual_wait(label_wait)
        return max(usual, WARM_UP_WAIT) if is_warming_up(label_wait, counts) else usual


def is_warming_up(label_wait: timedelta | None, counts: Counts) -> bool:
    awaited = counts.predictions - counts.cancelled - counts.manual_triage
    few_labels = counts.matched < MOST * awaited
    return label_wait is None and counts.overrides < WARM_UP_OVERRIDES and few_labels


def _wait_for(share: float, labels_by_wait: list[float]) -> float:
    covered = list(accumulate(labels_by_wait))
    return WAITS[bisect_left(covered, share * covered[-1])]
