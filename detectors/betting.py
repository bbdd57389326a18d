"""The betting detector: gamblers who profit only if the model's forecasts have stopped holding."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors import snapshots
from detectors.compiled import compiled
from detectors.detector import Detector
from detectors.outcomes import Labels, Rows
from detectors.overrides import TO_CLASS, OverrideTable, override_table
from detectors.status import Evidence, Readings, Spans, Status, Statuses

# Four bets that an override's odds have risen by a factor, and four that a share of all cases
# is now overridden whatever the model says.
ODDS = (1.5, 2.5, 5.0, 15.0)
SHARES = (0.025, 0.07, 0.2, 0.5)
BETS = 8
WARNING_SHARE = 0.1  # of the threshold

# The first register. The others are the number of classes, and of rows of wealth beyond the first:
# release 0.1 kept one for each subgroup.
_SEEN = 0


class Slack(NamedTuple):
    """How far off a forecast may be without counting as drift."""

    floor: float
    odds: float

    @classmethod
    def for_cases(cls, calibration_cases: float) -> Slack:
        """What no calibration removes, plus sampling error. Tuned on emergency notes."""
        cases = max(calibration_cases, 20)
        return cls(0.004 + 3 / cases, math.exp(math.sqrt(0.09 + 23 / cases)))

    def allow(self, chances: NDArray[np.float64]) -> NDArray[np.float64]:
        return _allow(chances, self.floor, self.odds)


class BettingDetector(Detector):
    """Detects that clinicians overrule the model more often than it forecast, in any one way.

    For each kind of override (see `overrides`), eight gamblers bet that its chance is above the
    forecast plus some slack. Every outcome shares a stake of 1 among them and multiplies their
    wealth by their likelihood ratios. While the forecasts hold, the total grows by at most 1 an
    outcome on average, so the mean run to a false alarm is at least the threshold. The onset is
    the wealth-weighted mean time of the stakes. A drift clears all wealth.

    Parameters
    ----------
    threshold
        The guaranteed floor on the mean number of outcomes between false alarms.
    calibration_cases
        How many cases the forecasts were calibrated on. Fewer give more slack.
    ranks
        Each class's place by urgency, 0 the most urgent. It adds bets on the errors' direction.

    References
    ----------
    Shin, Ramdas and Rinaldo. E-detectors: A Nonparametric Framework for Sequential Change
    Detection. This is a mixture of their Shiryaev-Roberts e-detectors.

    Examples
    --------
    >>> labels = ([0] * 9 + [1]) * 20 + [1] * 20
    >>> statuses = BettingDetector().update_many([[0.9, 0.1]] * 220, labels)
    >>> int(np.flatnonzero(statuses == Status.DRIFT)[0])
    204
    """

    name = "betting"

    def __init__(
        self,
        threshold: float = 3000,
        calibration_cases: float = 1000,
        ranks: Sequence[int] | NDArray[np.integer] | None = None,
    ) -> None:
        if not threshold > 1:
            raise ValueError("threshold must be above 1")
        self.slack = Slack.for_cases(calibration_cases)  # may be changed between outcomes
        self._threshold = float(threshold)
        self._ranks = () if ranks is None else tuple(ranks)
        super().__init__((threshold, len(self._ranks), *self._ranks), ())
        self._allocate(0)

    def restore(self, snapshot: bytes) -> None:
        state = snapshots.unpack(self.name, self._settings, snapshot)
        _, classes, further_rows = np.frombuffer(state, np.int64, 3).tolist()
        self._allocate(classes, further_rows)
        super().restore(snapshot)

    def _advance(self, rows: Rows, labels: Labels, readings: Readings) -> None:
        if not len(rows):
            return
        classes, known = rows.shape[1], int(self._registers[1])
        if self._ranks and len(self._ranks) != classes:
            raise ValueError(f"ranks has {len(self._ranks)} classes, and the outcomes {classes}")
        if known not in (0, classes):
            raise ValueError(f"the outcomes had {known} classes, and now have {classes}")
        if not known:
            self._allocate(classes)
        state = self._registers, self._wealth[0], self._timed_wealth[0]
        rules = self._table, self._stakes, *self.slack, self._threshold
        outcomes = rows, labels, *readings
        _kernel(*(state + rules + outcomes))

    def _allocate(self, classes: int, further_rows: int = 0) -> None:
        self._table = override_table(classes, self._ranks if classes and self._ranks else None)
        # The classes share half of the stake, however many they are.
        weights = self._table.any(axis=(1, 2)).astype(float)
        for part in (weights[:TO_CLASS], weights[TO_CLASS:]):
            part /= 2 * max(1, part.sum())
        self._stakes = np.repeat(weights / BETS, BETS)
        self._registers = np.array([0, classes, further_rows], np.int64)
        self._wealth = np.zeros((further_rows + 1, len(self._stakes)))
        self._timed_wealth = np.zeros_like(self._wealth)
        self._state = (self._registers, self._wealth, self._timed_wealth)


@compiled
def _allow[Chance: (float, NDArray[np.float64])](
    chance: Chance, floor: float, odds: float
) -> Chance:
    lifted = floor + (1 - floor) * chance
    return lifted * odds / (1 + (odds - 1) * lifted)


@compiled
def _kernel(
    registers: NDArray[np.int64],
    wealth: NDArray[np.float64],
    timed_wealth: NDArray[np.float64],
    table: OverrideTable,
    stakes: NDArray[np.float64],
    floor: float,
    odds: float,
    threshold: float,
    rows: Rows,
    labels: Labels,
    statuses: Statuses,
    spans: Spans,
    evidence: Evidence,
) -> None:
    ratios, staked = np.empty(len(stakes)), np.empty(len(stakes))
    for i in range(len(rows)):
        _price(table, stakes, floor, odds, rows[i], labels[i], ratios, staked)
        now = float(registers[_SEEN])
        registers[_SEEN] += 1
        for bet in range(len(stakes)):
            wealth[bet] = (wealth[bet] + staked[bet]) * ratios[bet]
            timed_wealth[bet] = (timed_wealth[bet] + staked[bet] * now) * ratios[bet]
        total = wealth.sum()

        statuses[i], spans[i] = Status.STABLE.value, 0
        if len(evidence) and total > 1:
            evidence[i] = min(math.log(total) / math.log(threshold), 1.0)
        if total >= WARNING_SHARE * threshold:
            statuses[i] = Status.WARNING.value
            spans[i] = int(now - timed_wealth.sum() / total + 1.5)
        if total >= threshold:
            statuses[i] = Status.DRIFT.value
            wealth[:] = 0
            timed_wealth[:] = 0


@compiled
def _price(
    table: OverrideTable,
    stakes: NDArray[np.float64],
    floor: float,
    odds: float,
    row: NDArray[np.float64],
    label: int,
    ratios: NDArray[np.float64],
    staked: NDArray[np.float64],
) -> None:
    """Write each bet's likelihood ratio and stake for one outcome."""
    predicted = row.argmax()
    for override in range(len(table)):
        chance, possible = 0.0, False
        for c in range(len(row)):
            chance += table[override, predicted, c] * row[c]
            possible |= table[override, predicted, c]
        chance, happened = _allow(chance, floor, odds), table[override, predicted, label]
        for k in range(BETS // 2):
            first, second = override * BETS + k, override * BETS + BETS // 2 + k
            # A stake on what cannot happen would never be lost, and would pile up into an alarm.
            staked[first] = staked[second] = stakes[first] * possible
            ratios[first] = ratios[second] = 1.0
            if possible:
                ratios[first] = (ODDS[k] if happened else 1.0) / (1 + (ODDS[k] - 1) * chance)
                ratios[second] = 1 - SHARES[k] + (SHARES[k] / chance if happened else 0.0)
