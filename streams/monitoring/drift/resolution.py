"""Notices that a change has been undone: the override that gave it away has become rare again."""

import msgspec
import numpy as np
from numpy.typing import NDArray

# The shares of cases that a change may be overriding.
LASTING_SHARES = np.geomspace(0.02, 0.9, 24)
# In nats. By chance this takes far longer than a model lives.
EVIDENCE_NEEDED = 10.0


class ResolutionTest(msgspec.Struct):
    """A CUSUM of the old forecast against one in which `share` of cases are still overridden."""

    override: int
    group: int
    share: float = 0.0
    evidence: float = 0.0
    run: int = 0  # the outcomes since the evidence was last nothing

    def size_up(self, chances: NDArray[np.float64], happened: NDArray[np.bool_]) -> None:
        """Take half of the likeliest share, as the outcomes that raise an alarm overstate it."""
        fits = _log_ratios(chances, happened, LASTING_SHARES[:, None]).sum(axis=1)
        self.share = float(LASTING_SHARES[fits.argmax()]) / 2

    def scan(
        self, chances: NDArray[np.float64], happened: NDArray[np.bool_], counts: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The evidence and its run after each outcome. Only those marked in `counts` matter."""
        steps = np.where(counts, -_log_ratios(chances, happened, self.share), 0.0)
        totals = self.evidence + np.cumsum(steps)
        evidence = totals - np.minimum.accumulate(np.minimum(totals, 0))
        rows = np.arange(len(steps))
        return evidence, rows - np.maximum.accumulate(np.where(evidence > 0, -1 - self.run, rows))


def _log_ratios(
    chances: NDArray[np.float64], happened: NDArray[np.bool_], share: float | NDArray[np.float64]
) -> NDArray[np.float64]:
    return np.log(1 - share + share * happened / chances)
