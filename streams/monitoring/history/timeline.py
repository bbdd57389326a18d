"""One model's record over time, in a size that hardly grows: the older, the coarser."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from schemas import Scale
from streams.monitoring.detector_list import DETECTORS
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.history.misses import Misses, Rate

FINEST_BIN = 25  # outcomes
BINS_OF_EACH_WIDTH = 64  # so a million outcomes take about 700

_SUMS = ("outcomes", "right", "expected_right", "under", "expected_under", "urgent", "missed")
_PEAKS = ("received_at", *DETECTORS)
BIN = np.dtype([(name, "<f8") for name in (*_SUMS, *_PEAKS)])

EvidenceByDetector = Mapping[str, NDArray[np.float64]]  # for each outcome; 1 is an alarm


@dataclass(frozen=True)
class Timeline:
    """Bins of consecutive outcomes. They do not depend on how the outcomes were batched."""

    bins: NDArray[np.void] = field(default_factory=lambda: np.empty(0, BIN))

    @classmethod
    def restore(cls, columns: Mapping[str, bytes]) -> Self:
        """A detector that was added since has no evidence in the past."""
        bins = np.full(len(np.frombuffer(columns.get("outcomes", b""))), np.nan, BIN)
        for name in columns.keys() & {*_SUMS, *_PEAKS}:
            bins[name] = np.frombuffer(columns[name])
        return cls(bins)

    def snapshot(self) -> dict[str, bytes]:
        return {name: self.bins[name].tobytes() for name in (*_SUMS, *_PEAKS)}

    @property
    def positions(self) -> NDArray[np.int64]:
        """Of each bin's last outcome."""
        return np.cumsum(self.bins["outcomes"], dtype=np.int64)

    def extended(self, outcomes: Outcomes, scale: Scale, evidence: EvidenceByDetector) -> Self:
        new = np.full(len(outcomes), np.nan, BIN)
        rows = outcomes.probabilities
        new["outcomes"], new["received_at"] = 1, outcomes.received_at
        new["right"], new["expected_right"] = ~outcomes.wrong, rows.max(axis=1)
        if scale.ranks:
            new["under"] = outcomes.levels_under(scale) > 0
            new["urgent"] = (outcomes.labels == scale.ranks.index(0)) & ~outcomes.assumed
            new["missed"] = new["urgent"] * new["under"]
            new["expected_under"] = outcomes.chances_of_under_triage(scale)
        for detector in evidence.keys() & DETECTORS.keys():
            new[detector] = evidence[detector]
        if (of_terms := evidence.get("terms")) is not None:  # they are bets too
            new["betting"] = np.fmax(new["betting"], of_terms)
        longer = type(self)(np.concatenate([self.bins, new]))
        starts = longer._starts
        ages = (longer.positions[-1] - starts) // (FINEST_BIN * BINS_OF_EACH_WIDTH)
        widths = FINEST_BIN << np.log2(np.maximum(ages, 1)).astype(np.int64)
        return longer._merged(starts % widths == 0)

    @property
    def outcomes(self) -> int:
        return int(self.bins["outcomes"].sum())

    @property
    def last_received_at(self) -> float | None:
        times = self.bins["received_at"][-1:]
        return float(times[0]) if np.isfinite(times).any() else None

    def latest(self, outcomes: int) -> Self:
        """The fewest bins that hold that many of the latest outcomes."""
        return type(self)(self.bins[self.positions > self.outcomes - outcomes])

    def coarsened(self, width: int) -> Self:
        """With bins of about that many outcomes or more. A short rest joins the one before it."""
        steps = np.minimum(self._starts // width, max(0, round(self.outcomes / width) - 1))
        return self._merged(np.diff(steps, prepend=-1) > 0)

    @property
    def misses(self) -> Misses:
        """An earlier release did not count the most urgent, so those may be unknown."""
        agreed = Rate(int(self.bins["right"].sum()), self.outcomes)
        if self.share("under") is None:
            return Misses(agreed)
        urgent = Rate(*(int(np.nansum(self.bins[name])) for name in ("missed", "urgent")))
        is_counted = np.isfinite(self.bins["urgent"]).all()
        under = Rate(int(self.bins["under"].sum()), self.outcomes)
        return Misses(agreed, under, None, urgent if is_counted else None)

    def share(self, column: str) -> float | None:
        """Of all the outcomes. None if there are none, or if the classes have no order."""
        total = float(self.bins[column].sum())
        return None if not self.outcomes or np.isnan(total) else total / self.outcomes

    @property
    def _starts(self) -> NDArray[np.int64]:
        return self.positions - self.bins["outcomes"].astype(np.int64)

    def _merged(self, opens_a_bin: NDArray[np.bool_]) -> Self:
        firsts = np.flatnonzero(opens_a_bin)
        bins = np.empty(len(firsts), BIN)
        for names, combine in ((_SUMS, np.add), (_PEAKS, np.fmax)):
            for name in names:
                bins[name] = combine.reduceat(self.bins[name], firsts)
        return type(self)(bins)
