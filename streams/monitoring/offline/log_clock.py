"""Moves a clock through a log, to find which labels came in time for their referral's turn."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streams.monitoring.checks.label_health import SHARE_BLOCK, LabelHealth
from streams.monitoring.checks.warnings import CheckResult
from streams.monitoring.join.label_wait import LabelDelays
from streams.monitoring.state.counts import Counts

# The clock stops this many times. That matters only to a learned wait, and to when a warning comes.
STEPS = 400
QUEUE_WINDOW = 8192

Times = NDArray[np.float64]


@dataclass(frozen=True)
class Queue:
    """A log's referrals, in the order of judging."""

    answered: NDArray[np.bool_]
    labelled: NDArray[np.bool_]
    received_at: Times
    labelled_at: Times | None


class CheckReading(NamedTuple):
    """A change in a check on the labels, when so many referrals had passed and been seen."""

    result: CheckResult
    passed: int
    seen: int
    clock: float  # NaN if the log does not say when labels came


class LogClock:
    def __init__(self, queue: Queue, label_wait: timedelta | None) -> None:
        self._queue, self._label_wait = queue, label_wait
        self._label_health, self.delays = LabelHealth(), LabelDelays()
        self._passed = self._seen = 0
        self.counts = Counts()
        self.judged = np.zeros(len(queue.answered), bool)

    def run(self) -> Iterator[CheckReading]:
        """Fill in `judged`, `counts` and `delays`."""
        labelled_at = self._queue.labelled_at
        worried: set[str] = set()
        for clock in self._by_rows() if labelled_at is None else self._by_time(labelled_at):
            results = list(self._label_health.read_shares(self.counts))
            if labelled_at is not None:
                waits = self.delays, self._label_wait, clock
                results += self._label_health.read_waits(self.counts, *waits)
            for result in results:
                if bool(result.summary) != (result.detector in worried):
                    worried ^= {result.detector}
                    yield CheckReading(result, self._passed, self._seen, clock)
        self.counts.waiting = int(self._queue.answered[self._passed :].sum())

    def _by_rows(self) -> Iterator[float]:
        """With no times for labels there is no waiting: a referral has a label or is skipped."""
        size = len(self.judged)
        while self._seen < size:
            self._see(min(size, self._seen + max(SHARE_BLOCK // 4, size // STEPS)))
            in_time = self._queue.labelled[self._passed : self._seen]
            self.counts.labels = self.counts.matched = self.counts.matched + int(in_time.sum())
            self._pass(in_time)
            yield np.nan

    def _by_time(self, labelled_at: Times) -> Iterator[float]:
        queue, delays, counts = self._queue, self.delays, self.counts
        received_at, labelled_at = queue.received_at, np.where(queue.labelled, labelled_at, np.nan)
        arrivals = np.argsort(labelled_at)[: np.count_nonzero(queue.labelled)]
        arrived_at = labelled_at[arrivals]
        times = np.sort(np.concatenate([received_at, arrived_at]))
        for clock in np.unique(times[:: -max(1, len(times) // STEPS)]).tolist():
            new = self._see(int(np.searchsorted(received_at, clock, "right")))
            delays.note_predictions(received_at[new][queue.answered[new]])
            labelled = arrivals[counts.matched : np.searchsorted(arrived_at, clock, "right")]
            delays.note_labels(received_at[labelled], labelled_at[labelled])
            delays.note_settled(received_at[labelled])
            counts.labels = counts.matched = counts.matched + len(labelled)
            counts.late_labels += int((labelled < self._passed).sum())
            self._take_turns(labelled_at, clock)
            yield clock

    def _take_turns(self, labelled_at: Times, clock: float) -> None:
        queue = self._queue
        while self._passed < self._seen:
            window = slice(self._passed, min(self._seen, self._passed + QUEUE_WINDOW))
            came_at = np.where(labelled_at[window] <= clock, labelled_at[window], np.nan)
            # A referral with no prediction holds nobody up.
            known_at = np.where(queue.answered[window], came_at, queue.received_at[window])
            in_time = self.delays.turns(
                queue.received_at[window], known_at, self._label_wait, clock
            )
            missed = ~np.isnan(came_at[: len(in_time)]) & ~in_time
            self.counts.late_labels += int(missed.sum())
            self._pass(in_time)
            if self._passed < window.stop:
                return

    def _see(self, up_to: int) -> slice:
        new, self._seen = slice(self._seen, up_to), up_to
        self.counts.predictions = up_to
        self.counts.manual_triage += int((~self._queue.answered[new]).sum())
        return new

    def _pass(self, in_time: NDArray[np.bool_]) -> None:
        leaving = slice(self._passed, self._passed + len(in_time))
        answered = self._queue.answered[leaving]
        self.judged[leaving], self._passed = in_time & answered, leaving.stop
        self.counts.passed += int(answered.sum())
        self.counts.passed_unlabelled += int((answered & ~in_time).sum())
