"""A whole log's queue at once: which labels count, and when each referral has its turn."""

import math
from collections.abc import Iterator
from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from streams.monitoring.state.counts import Counts
from streams.monitoring.state.state import JoinState

# The checks on labels are read this many times. That matters only to when a warning comes.
STEPS = 400
FEWEST_ROWS_A_STEP = 50

Times = NDArray[np.float64]
Flags = NDArray[np.bool_]


class LogQueue:
    """Its arrays have one item a referral, in the order of judging.

    A log is like a backlog to the live monitor. With a learned wait, every label in it counts.
    Without times for the labels there is no waiting, and rows stand for time.
    """

    def __init__(
        self,
        answered: Flags,
        labelled: Flags,
        overridden: Flags,
        times: tuple[Times, Times] | None,
        label_wait: timedelta | None,
    ) -> None:
        self.state, self._is_timed = JoinState(), times is not None
        received_at, labelled_at = times or (np.arange(len(answered), dtype=float),) * 2
        self._happened = {
            "predictions": received_at,
            "manual_triage": received_at[~answered],
            "labels": labelled_at[labelled],
            "matched": labelled_at[labelled],
            "overrides": labelled_at[overridden],
        }
        wait, end, self.in_time = 0.0, math.inf, labelled
        if times:
            delays, totals = self.state.delays, {n: len(at) for n, at in self._happened.items()}
            delays.note_labels(received_at[labelled], labelled_at[labelled], overridden[labelled])
            self.state.wait = delays.usual_wait(label_wait)
            wait = delays.wait(label_wait, Counts(**totals))
            end = max(delays.heard_to, received_at.max(initial=0))
        if times and label_wait is not None:
            self.in_time = labelled & (labelled_at - received_at <= wait)
        deadlines = received_at + wait * answered
        self.turn_at = np.maximum.accumulate(
            np.where(labelled, np.fmin(labelled_at, deadlines), deadlines)
        )
        self.passed = answered & ~np.logical_or.accumulate(
            answered & ~labelled & (deadlines >= end)
        )
        self._happened |= {
            "passed": self.turn_at[self.passed],
            "passed_unlabelled": self.turn_at[self.passed & ~self.in_time],
            "late_labels": labelled_at[self.passed & labelled & ~self.in_time],
        }
        self.state.counts = Counts(**{name: len(at) for name, at in self._happened.items()})
        self.state.counts.waiting = int((answered & ~self.passed).sum())

    def progress(self) -> Iterator[tuple[float, Counts]]:
        """The counts as they stood at times through the log, and the clock if it has one."""
        # They are nearly in order, which the stable sort makes use of.
        happened = {name: np.sort(at, kind="stable") for name, at in self._happened.items()}
        times = np.sort(
            np.concatenate([happened["predictions"], happened["labels"]]), kind="stable"
        )
        clocks = np.unique(times[:: -max(FEWEST_ROWS_A_STEP, len(times) // STEPS)])
        so_far = {name: np.searchsorted(at, clocks, "right") for name, at in happened.items()}
        for step, clock in enumerate(clocks.tolist()):
            counts = Counts(**{name: int(counts[step]) for name, counts in so_far.items()})
            yield clock if self._is_timed else math.nan, counts
