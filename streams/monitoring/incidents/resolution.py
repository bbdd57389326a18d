"""Notices that a change is over: on the override that gave it away, the old forecast fits again."""

import math
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from detectors.betting import Slack
from detectors.cohorts.affected import Cohort
from detectors.overrides import log_ratios

# How large a lasting change may be; see `log_ratios`. A larger one is taken for the largest here,
# or it would pass for over once it had shrunk. A word's gamblers see only large ones.
SIZES = np.array(
    [(odds, 0.0) for odds in (1.8, 2.3, 3, 4)] + [(1.0, share) for share in (0.03, 0.05, 0.1, 0.2)]
)
SIZES_FOR_TERMS = np.array([(1.0, 0.35), (1.0, 0.5)])
# The outcomes that raise an alarm overstate it, so the test is against this much of the likeliest.
PART_TESTED = 0.6
# In nats. By chance this takes far longer than a model lives. A small cohort has fewer chances.
EVIDENCE_NEEDED, LEAST_EVIDENCE = 10.0, 6.0
# A run of referrals with no label may be an outage, and a run that came late is one site's alone.
MOST_FROM_A_WEAK_RUN = 3.0
# How far the time before the onset may raise the old forecast's odds. It is little for everyone,
# as a mild change may have begun long before it seemed to.
MOST_USUAL_ODDS, MOST_USUAL_ODDS_OF_A_COHORT = 1.2, 3.0
MOST_GROWTH = 2.5  # of a cohort; a change would still be seen in it
FLOOR = 0.002


class Overrides(NamedTuple):
    """One override among some outcomes: its old chance, and whether it happened and could have."""

    chances: NDArray[np.float64]
    happened: NDArray[np.bool_]
    counts: NDArray[np.bool_]

    def totals(self) -> tuple[int, int, float]:
        """The cases, and the overrides that were seen and expected."""
        chances, happened, counts = self
        return int(counts.sum()), int(happened[counts].sum()), float(chances[counts].sum())


class Trace(NamedTuple):
    """A test's fields of the same names, after each outcome."""

    evidence: NDArray[np.float64]
    run: NDArray[np.int64]
    weak_run: NDArray[np.float64]
    fits: NDArray[np.float64]


class ResolutionTest(msgspec.Struct):
    """A CUSUM of the old forecast against the change, as large as it has so far shown itself."""

    override: int
    share: float = 0.0  # half of the cases that the change was overriding at the alarm
    evidence: float = 0.0
    run: int = 0  # the outcomes since the evidence was last nothing
    weak_run: float = 0.0  # what the latest run of weak outcomes would have added
    # As it was at the alarm. A change that labels showed is not undone by a lack of them.
    labelled_share: float = 0.0
    counts_assumed: bool = False
    fits: list[float] = []  # the evidence for each size of change, since the onset
    usual_odds: float = 1.0
    least_share: float = 0.0  # a smaller one is lost among the usual overrides
    cohort_share: float = 1.0  # of the outcomes that could have the override, at the alarm
    needed: float = EVIDENCE_NEEDED

    def size_up(self, cohort: Cohort, before: Overrides, since: Overrides) -> None:
        cases, seen, expected = before.totals()
        usual = (seen + 2) * (cases - expected + 2) / ((expected + 2) * (cases - seen + 2))
        most = MOST_USUAL_ODDS if cohort.is_everyone else MOST_USUAL_ODDS_OF_A_COHORT
        self.usual_odds = min(max(usual, 1.0), most)
        cases, seen, expected = since.totals()
        self.share = max(0.01, (seen - expected) / (cases - expected + 1) / 2)
        self.least_share = expected / max(1, cases) / 2
        self.fits = self._log_ratios(since, _sizes(cohort)).sum(axis=0).tolist()
        self.cohort_share = 1 if cohort.is_everyone else min(1, (cases + 1) / len(since.counts))
        self.needed = max(LEAST_EVIDENCE, EVIDENCE_NEEDED + math.log(self.cohort_share))
        self.evidence, self.run = 0.0, 0

    @property
    def has_passed(self) -> bool:
        return self.evidence >= self.needed

    def lacks_labels(self, labelled_share: float) -> bool:
        """Whether the overrides may have gone missing, rather than stopped."""
        return not self.counts_assumed and labelled_share < self.labelled_share * (1 - self.share)

    def is_diluted(self, run: Overrides) -> bool:
        """Whether others have joined its cohort, as when a new template has the word."""
        return bool(run.counts.mean() > MOST_GROWTH * self.cohort_share)

    def scan(self, cohort: Cohort, overrides: Overrides, weak: NDArray[np.bool_]) -> Trace:
        sizes = _sizes(cohort)
        gains = self._log_ratios(overrides, sizes)
        known = self.fits if len(self.fits) == len(sizes) else np.zeros(len(sizes))
        fits = np.vstack([known, gains]).cumsum(axis=0)
        matters = (sizes[:, 0] > 1) | (sizes[:, 1] >= self.least_share)
        odds, shares = sizes[np.where(matters, fits[:-1], -np.inf).argmax(axis=1)].T
        tested = np.column_stack([odds**PART_TESTED, shares * PART_TESTED])
        steps = -self._log_ratios(overrides, tested[:, None])[:, 0]

        sums, rows = self.weak_run + np.cumsum(steps * weak), np.arange(len(steps))
        began = np.maximum.accumulate(np.where(weak, -1, rows))
        weak_runs = sums - np.where(began < 0, 0, sums[began])
        allowed = np.diff(np.append(self.weak_run, weak_runs).clip(max=MOST_FROM_A_WEAK_RUN))
        totals = self.evidence + np.cumsum(np.where(weak, allowed, steps))
        evidence = totals - np.minimum.accumulate(np.minimum(totals, 0))
        runs = rows - np.maximum.accumulate(np.where(evidence > 0, -1 - self.run, rows))
        return Trace(evidence, runs, weak_runs, fits[1:])

    def go_to(self, trace: Trace, row: int) -> None:
        self.evidence, self.run, self.weak_run, self.fits = (each[row].tolist() for each in trace)

    def _log_ratios(self, overrides: Overrides, sizes: NDArray[np.float64]) -> NDArray[np.float64]:
        chances = Slack(FLOOR, self.usual_odds).allow(overrides.chances.clip(max=1))
        return np.asarray(
            log_ratios(chances, overrides.happened, sizes) * overrides.counts[:, None]
        )


def _sizes(cohort: Cohort) -> NDArray[np.float64]:
    return SIZES_FOR_TERMS if cohort.terms and not cohort.groups else SIZES
