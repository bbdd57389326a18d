"""Notices that a change has been undone: the override that gave it away has become rare again."""

import msgspec
import numpy as np
from numpy.typing import NDArray

# The shares of cases that a change may be overriding.
LASTING_SHARES = np.geomspace(0.02, 0.9, 24)
# In nats. By chance this takes far longer than a model lives.
EVIDENCE_NEEDED = 10.0
# A run of referrals with no label may be an outage, and a run that came late is one site's alone.
MOST_FROM_A_WEAK_RUN = 3.0


class ResolutionTest(msgspec.Struct):
    """A CUSUM of the old forecast against one in which `share` of cases are still overridden."""

    override: int
    group: int
    share: float = 0.0
    evidence: float = 0.0
    run: int = 0  # the outcomes since the evidence was last nothing
    weak_run: float = 0.0  # what the latest run of weak outcomes would have added
    # As it was at the alarm. A change that labels showed is not undone by a lack of them.
    labelled_share: float = 0.0
    counts_assumed: bool = False

    def size_up(self, chances: NDArray[np.float64], happened: NDArray[np.bool_]) -> None:
        """Take half of the likeliest share, as the outcomes that raise an alarm overstate it."""
        fits = _log_ratios(chances, happened, LASTING_SHARES[:, None]).sum(axis=1)
        self.share = float(LASTING_SHARES[fits.argmax()]) / 2

    def lacks_labels(self, labelled_share: float) -> bool:
        """Whether the overrides may have gone missing, rather than stopped."""
        return not self.counts_assumed and labelled_share < self.labelled_share * (1 - self.share)

    def scan(
        self,
        chances: NDArray[np.float64],
        happened: NDArray[np.bool_],
        counts: NDArray[np.bool_],
        weak: NDArray[np.bool_],
    ) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.float64]]:
        """`evidence`, `run` and `weak_run` after each outcome. Only those in `counts` matter."""
        steps = np.where(counts, -_log_ratios(chances, happened, self.share), 0.0)
        sums, rows = self.weak_run + np.cumsum(steps * weak), np.arange(len(steps))
        began = np.maximum.accumulate(np.where(weak, -1, rows))
        weak_runs = sums - np.where(began < 0, 0, sums[began])
        allowed = np.diff(np.append(self.weak_run, weak_runs).clip(max=MOST_FROM_A_WEAK_RUN))
        totals = self.evidence + np.cumsum(np.where(weak, allowed, steps))
        evidence = totals - np.minimum.accumulate(np.minimum(totals, 0))
        runs = rows - np.maximum.accumulate(np.where(evidence > 0, -1 - self.run, rows))
        return evidence, runs, weak_runs


def _log_ratios(
    chances: NDArray[np.float64], happened: NDArray[np.bool_], share: float | NDArray[np.float64]
) -> NDArray[np.float64]:
    return np.log(1 - share + share * happened / chances)
