"""Tracks risks, such as under-triage, against what they were or against a limit."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors import snapshots
from detectors.compiled import compiled

# A block of outcomes joins the baseline when the next has ended.
RISK_BLOCK = 250
# Then it stands still: at this many cases of a risk, or this many outcomes for a rare one.
BASELINE_CASES, BASELINE_OUTCOMES = 2000, 3000
FEWEST_BASELINE_CASES = 15
SUSPECT_NATS = 2.0  # a risk that may be rising teaches its baseline nothing
# To be back, a risk must be clearly under this much of the way from its baseline to its worst.
RECOVERY_NATS, RECOVERY_SHARE = 8.0, 0.35
MOST_NATS_SPARED = 4.0
# A shorter run may be of overrides alone, as when a site has just stopped sending confirmations.
SHORTEST_RUN = 50
# The bets, as factors on the odds. To recover, each is turned over.
RISES = (1.3, 1.7, 2.5, 6.0)

# A run is since the evidence was last nothing. The worst is the run that made a risk worse.
_BASELINE, _EARLIER, _LATEST, _RUN, _WORST = range(5)
_CASES, _OBSERVED, _EXPECTED, _OUTCOMES = range(4)


class Margin(NamedTuple):
    """What counts as clearly worse."""

    nats: float  # of evidence; less for a risk that few outcomes speak of, as it has fewer chances
    odds: float = 1.0  # tolerated, as a factor on the baseline's
    deviations: float = 0.0  # of the baseline's own error, which are tolerated too
    points: float = 0.0  # and then this much more of the loss
    has_baseline: bool = True  # or else the forecast is a limit


class Verdict(NamedTuple):
    """At this row a risk became clearly worse, or was clearly back."""

    row: int
    risk: int
    is_worse: bool
    span: int  # the outcomes that show it, in which there were:
    cases: int
    observed: float
    expected: float  # by the forecasts alone
    usual: float  # the baseline's mean loss


class RiskTracker:
    """Bets that the mean of a loss is above what its baseline allows, and then that it is back.

    A loss is from 0 to 1, or NaN for an outcome that says nothing of that risk. Each has a
    forecast, which may be a constant; the baseline gives the factor on its odds. As in Podkopaev
    and Ramdas, Tracking the Risk of a Deployed Model and Detecting Harmful Distribution Shifts, the
    bar is an upper bound on the baseline plus a tolerance, and the test is a betting one. Ours
    restarts like a CUSUM, so that a long good past does not delay it.

    Examples
    --------
    >>> losses = np.array([0, 0, 0, 1] * 500 + [0, 1, 1, 1] * 50, float)[:, None]
    >>> (verdict,) = RiskTracker([Margin(12, 1.2, 2)]).scan(losses, np.full_like(losses, 0.5))
    >>> verdict.is_worse, verdict.row < 2060, round(verdict.usual, 2)
    (True, True, 0.25)
    """

    name = "risk"

    def __init__(self, margins: Sequence[Margin]) -> None:
        self._margins = np.array(margins, float).reshape(-1, len(Margin._fields))
        self._seen, self._is_worse = np.zeros(1, np.int64), np.zeros(len(margins), bool)
        self._totals = np.zeros((len(margins), _WORST + 1, 4))
        self._wealth = np.ones((len(margins), len(RISES)))

    def assume(self, risk: int, cases: float, observed: float, expected: float) -> None:
        """Start a baseline from what was known before the first outcome."""
        self._totals[risk, _BASELINE, :_OUTCOMES] = cases, observed, expected

    def scan(
        self,
        losses: NDArray[np.float64],
        forecasts: NDArray[np.float64],
        unexplained: NDArray[np.float64] | None = None,
    ) -> Iterator[Verdict]:
        """Each has a row an outcome and a column a risk.

        To become worse a risk must show it in the `unexplained` losses, and to be back in all.
        """
        outcomes = losses, losses if unexplained is None else unexplained, forecasts
        start = 0
        while start < len(losses):
            state = self._seen, self._is_worse, self._totals, self._wealth
            is_settled = np.zeros(len(self._margins), bool)
            whole, own, expected = (each[start:] for each in outcomes)
            start += _kernel(*state, self._margins, whole, own, expected, is_settled)
            for risk in np.flatnonzero(is_settled).tolist():
                yield self._turn(risk, start - 1)

    def overrule(self, recovery: Verdict) -> None:
        """The risk is still worse, and must show again that it is back."""
        self._is_worse[recovery.risk] = True

    def snapshot(self) -> bytes:
        state = snapshots.bytes_of(self._state)
        return snapshots.pack(self.name, (len(self._margins),), state)

    def restore(self, snapshot: bytes) -> None:
        snapshots.fill(self._state, snapshots.unpack(self.name, (len(self._margins),), snapshot))

    @property
    def _state(self) -> tuple[NDArray[np.generic], ...]:
        return self._seen, self._is_worse, self._totals, self._wealth

    def _turn(self, risk: int, row: int) -> Verdict:
        totals = self._totals[risk]
        cases, observed, expected, span = totals[_RUN].tolist()
        usual = float(totals[_BASELINE, _OBSERVED] / max(1, totals[_BASELINE, _CASES]))
        self._is_worse[risk] ^= True
        if is_worse := bool(self._is_worse[risk]):
            totals[_WORST] = totals[_RUN]
        totals[_EARLIER:_WORST], self._wealth[risk] = 0, 1
        return Verdict(row, risk, is_worse, int(span), int(cases), observed, expected, usual)


@compiled
def _kernel(
    seen: NDArray[np.int64],
    is_worse: NDArray[np.bool_],
    totals: NDArray[np.float64],
    wealth: NDArray[np.float64],
    margins: NDArray[np.float64],
    losses: NDArray[np.float64],
    unexplained: NDArray[np.float64],
    forecasts: NDArray[np.float64],
    is_settled: NDArray[np.bool_],
) -> int:
    """Stop after the first outcome that settles something. Return how many were taken."""
    bars, needed = np.empty(len(margins)), np.empty(len(margins))
    for i in range(len(losses)):
        any_settled = False
        for risk in range(len(margins)):
            if i == 0 or seen[0] % RISK_BLOCK == 0:
                bars[risk] = _bar(totals[risk], margins[risk], is_worse[risk])
                cases, _, _, outcomes = totals[risk, _BASELINE]
                spared = min(math.log(max(1.0, outcomes / max(1.0, cases))), MOST_NATS_SPARED)
                needed[risk] = math.exp(
                    RECOVERY_NATS if is_worse[risk] else margins[risk, 0] - spared
                )
            loss = losses[i, risk] if is_worse[risk] else unexplained[i, risk]
            forecast = forecasts[i, risk]
            totals[risk, _RUN, _OUTCOMES] += totals[risk, _RUN, _CASES] > 0
            if math.isnan(loss):
                continue
            totals[risk, _RUN, _OUTCOMES] = max(1, totals[risk, _RUN, _OUTCOMES])
            for part in (_LATEST, _RUN):
                totals[risk, part, _CASES] += 1
                totals[risk, part, _OBSERVED] += loss
                totals[risk, part, _EXPECTED] += forecast
            bar = forecast * bars[risk] / (1 + (bars[risk] - 1) * forecast)
            bar += margins[risk, 3] * (1 - bar) * (not is_worse[risk])
            most = 1.0
            for bet in range(len(RISES) * (bars[risk] > 0)):
                rise = 1 / RISES[bet] if is_worse[risk] else RISES[bet]
                ratio = (1 + (rise - 1) * loss) / (1 + (rise - 1) * bar)
                wealth[risk, bet] = min(max(1.0, wealth[risk, bet] * ratio), needed[risk])
                most = max(most, wealth[risk, bet])
            # The mildest bet drifts above 1 by chance, and would date the run too early.
            if most == 1 or (wealth[risk, 1] == 1 and most < math.e):
                totals[risk, _RUN] = 0
            is_settled[risk] = (
                most >= needed[risk] and totals[risk, _RUN, _OUTCOMES] >= SHORTEST_RUN
            )
            any_settled |= is_settled[risk]
        seen[0] += 1
        if seen[0] % RISK_BLOCK == 0:
            _end_block(is_worse, totals, wealth)
        if any_settled:
            return i + 1
    return len(losses)


@compiled
def _bar(totals: NDArray[np.float64], margin: NDArray[np.float64], is_worse: bool) -> float:
    """The factor on a forecast's odds that is bet against, or 0 while too little is known."""
    _, odds, deviations, _, has_baseline = margin
    if not has_baseline:
        return float(odds)
    if totals[_BASELINE, _CASES] < FEWEST_BASELINE_CASES:
        return 0.0
    rise, error = _rise(totals[_BASELINE])
    bar = rise * math.exp(deviations * error) * odds
    if is_worse:
        bar = max(bar, rise * (_rise(totals[_WORST])[0] / rise) ** RECOVERY_SHARE)
    return float(bar)


@compiled
def _rise(totals: NDArray[np.float64]) -> tuple[float, float]:
    """The factor on the forecasts' odds, and the standard error of its logarithm."""
    cases, observed, expected, _ = totals
    losses, others = observed + 0.5, cases - observed + 0.5
    rise = losses / others * (cases - expected + 0.5) / (expected + 0.5)
    return rise, math.sqrt(1 / losses + 1 / others)


@compiled
def _end_block(
    is_worse: NDArray[np.bool_], totals: NDArray[np.float64], wealth: NDArray[np.float64]
) -> None:
    for risk in range(len(totals)):
        is_calm = not is_worse[risk] and wealth[risk].max() < math.exp(SUSPECT_NATS)
        baseline = totals[risk, _BASELINE]
        if (
            is_calm
            and baseline[_CASES] < BASELINE_CASES
            and baseline[_OUTCOMES] < BASELINE_OUTCOMES
        ):
            baseline += totals[risk, _EARLIER]
            baseline[_OUTCOMES] += RISK_BLOCK
        totals[risk, _EARLIER], totals[risk, _LATEST] = totals[risk, _LATEST], 0
