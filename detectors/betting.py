"""The betting detector: gamblers who profit only if the model's forecasts have stopped holding."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detectors import snapshots
from detectors.compiled import compiled
from detectors.detector import Detector
from detectors.outcomes import Labels, Rows, checked_outcomes
from detectors.overrides import TO_CLASS, OverrideTable, override_table
from detectors.status import Evidence, Readings, Spans, Status, Statuses

# Four bets that an override's odds have risen by a factor, and four that a share of all cases
# is now overridden whatever the model says.
ODDS = (1.5, 2.5, 5.0, 15.0)
SHARES = (0.025, 0.07, 0.2, 0.5)
BETS = 8
WARNING_SHARE = 0.1  # of the threshold
# A model that is calibrated overall is less so within a group, such as the elderly or one site.
GROUP_SLACK = 1.7  # times the odds
# A group is named only if its gamblers are this much richer than those who bet on everyone.
GROUP_LEAD = 5.0
# A model that misfits is this many times likelier to have done so from the start than to have
# been overtaken by a change in its first few hundred outcomes.
HEAD_START = 8
EVERYONE = 0

_SEEN = 0  # the first register; the others are the numbers of classes and of groups

Groups = NDArray[np.int16]  # a row an outcome, of the numbers of its groups; 0 pads a row
Chance = TypeVar("Chance", float, NDArray[np.float64])


class Slack(NamedTuple):
    """How far off a forecast may be without counting as drift."""

    floor: float
    odds: float

    @classmethod
    def for_cases(cls, calibration_cases: float) -> "Slack":
        """What no calibration removes, plus sampling error. Tuned on emergency notes."""
        cases = max(calibration_cases, 20)
        return cls(0.004 + 3 / cases, math.exp(math.sqrt(0.09 + 23 / cases)))

    def allow(self, chances: NDArray[np.float64]) -> NDArray[np.float64]:
        return _allow(chances, self.floor, self.odds)


class Finding(NamedTuple):
    """A drift: its row, the outcomes since its onset, and what changed for whom."""

    row: int
    span: int
    override: int
    group: int


class BettingDetector(Detector):
    """Detects that clinicians overrule the model more often than it forecast, in any one way.

    For each kind of override (see `overrides`), eight gamblers bet that its chance is above the
    forecast plus some slack. Every outcome shares a stake of 1 among them and multiplies their
    wealth by their likelihood ratios. While the forecasts hold, the total grows by at most 1 an
    outcome on average, so the mean run to a false alarm is at least the threshold. Where an
    outcome belongs to groups, half of its stake goes to gamblers who bet on those groups alone,
    so the same promise covers them all. The onset is the wealth-weighted mean time of the stakes.
    A drift clears all wealth.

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
        self.random_group = EVERYONE  # a group that is drawn by lot needs no more slack
        self._threshold = float(threshold)
        self._ranks = () if ranks is None else tuple(ranks)
        super().__init__((threshold, len(self._ranks), *self._ranks), ())
        self._allocate(0, 0)

    def scan_to_drift(
        self, rows: ArrayLike, labels: ArrayLike, groups: Groups
    ) -> tuple[Evidence, Finding | None]:
        """Take outcomes up to the first drift, and leave the rest."""
        rows, labels = checked_outcomes(rows, labels)
        readings = Readings.blank(len(rows))
        row = self._run(rows, labels, np.array(groups, np.int16), readings, stop=True)
        finding = Finding(row, int(readings.spans[row]), *self._lead.tolist()) if row >= 0 else None
        return readings.evidence, finding

    def likeliest_start(self, rows: Rows, labels: Labels, in_a_group: bool) -> float:
        """The outcome at which a misfit began, if the very first is the likeliest.

        With less slack than usual, a mild misfit from the start can explain a later alarm.
        """
        twin = BettingDetector(math.inf, ranks=self._ranks)
        twin.slack = Slack(0.002, GROUP_SLACK if in_a_group else 1.0)
        twin.update_many(rows[:1], labels[:1])
        twin._wealth[EVERYONE] += HEAD_START * len(rows) * twin._stakes
        twin.update_many(rows[1:], labels[1:])
        return float(twin._timed_wealth.sum() / twin._wealth.sum())

    def restore(self, snapshot: bytes) -> None:
        state = snapshots.unpack(self.name, self._settings, snapshot)
        _, classes, groups = np.frombuffer(state, np.int64, 3).tolist()
        self._allocate(classes, groups)
        super().restore(snapshot)

    def _advance(self, rows: Rows, labels: Labels, readings: Readings) -> None:
        self._run(rows, labels, np.zeros((len(rows), 0), np.int16), readings, stop=False)

    def _run(
        self, rows: Rows, labels: Labels, groups: Groups, readings: Readings, stop: bool
    ) -> int:
        if not len(rows):
            return -1
        self._make_room(rows.shape[1], int(groups.max()) if groups.size else 0)
        state = self._registers, self._wealth, self._timed_wealth, self._lead
        (floor, odds), outcomes = self.slack, (rows, labels, groups, *readings)
        arguments = *state, self._table, self._stakes, floor, odds, self.random_group
        rules = self._threshold, stop, *outcomes
        return _kernel(*(arguments + rules))

    def _make_room(self, classes: int, groups: int) -> None:
        if self._ranks and len(self._ranks) != classes:
            raise ValueError(f"ranks has {len(self._ranks)} classes, and the outcomes {classes}")
        seen, known_classes, known_groups = self._registers.tolist()
        if known_classes not in (0, classes):
            raise ValueError(f"the outcomes had {known_classes} classes, and now have {classes}")
        if classes != known_classes or groups > known_groups:
            before = self._wealth, self._timed_wealth
            self._allocate(classes, max(groups, known_groups))
            self._registers[_SEEN] = seen
            for new, old in zip((self._wealth, self._timed_wealth), before, strict=True):
                new[: len(old), : old.shape[1]] = old

    def _allocate(self, classes: int, groups: int) -> None:
        self._table = override_table(classes, self._ranks if classes and self._ranks else None)
        # The classes share half of the stake, however many they are.
        weights = self._table.any(axis=(1, 2)).astype(float)
        for part in (weights[:TO_CLASS], weights[TO_CLASS:]):
            part /= 2 * max(1, part.sum())
        self._stakes = np.repeat(weights / BETS, BETS)
        self._registers = np.array([0, classes, groups], np.int64)
        self._wealth = np.zeros((groups + 1, len(self._stakes)))
        self._timed_wealth = np.zeros_like(self._wealth)
        self._lead = np.zeros(2, np.int64)
        self._state = (self._registers, self._wealth, self._timed_wealth)


@compiled
def _allow(chance: Chance, floor: float, odds: float) -> Chance:
    lifted = floor + (1 - floor) * chance
    return lifted * odds / (1 + (odds - 1) * lifted)


@compiled
def _kernel(
    registers: NDArray[np.int64],
    wealth: NDArray[np.float64],
    timed_wealth: NDArray[np.float64],
    lead: NDArray[np.int64],
    table: OverrideTable,
    stakes: NDArray[np.float64],
    floor: float,
    odds: float,
    random_group: int,
    threshold: float,
    stop: bool,
    rows: Rows,
    labels: Labels,
    groups: Groups,
    statuses: Statuses,
    spans: Spans,
    evidence: Evidence,
) -> int:
    """Return the row of the first drift if asked to `stop` there, and otherwise -1."""
    tight, loose, staked = np.empty(len(stakes)), np.empty(len(stakes)), np.empty(len(stakes))
    tables = np.empty(groups.shape[1] + 1, np.int64)  # the rows of `wealth` that an outcome is at
    tables[0] = EVERYONE
    for i in range(len(rows)):
        _price(table, stakes, floor, odds, rows[i], labels[i], tight, staked)
        count = 1
        for group in groups[i]:
            if group not in tables[:count]:
                tables[count] = group
                count += 1
        if count > 1:
            _price(table, stakes, floor, GROUP_SLACK * odds, rows[i], labels[i], loose, staked)

        now, total = float(registers[_SEEN]), 0.0
        registers[_SEEN] += 1
        for place in range(count):
            share = 1.0 if count == 1 else 0.5 if place == 0 else 0.5 / (count - 1)
            held, timed = wealth[tables[place]], timed_wealth[tables[place]]
            ratios = tight if place == 0 or tables[place] == random_group else loose
            for bet in range(len(stakes)):
                held[bet] = (held[bet] + share * staked[bet]) * ratios[bet]
                timed[bet] = (timed[bet] + share * staked[bet] * now) * ratios[bet]
            total += held.sum()

        statuses[i], spans[i] = Status.STABLE.value, 0
        if len(evidence) and total > 1:
            evidence[i] = min(math.log(total) / math.log(threshold), 1.0)
        if total >= WARNING_SHARE * threshold:
            onset = 0.0
            for place in range(count):
                onset += timed_wealth[tables[place]].sum() / total
            statuses[i], spans[i] = Status.WARNING.value, int(now - onset + 1.5)
        if total >= threshold:
            statuses[i] = Status.DRIFT.value
            _name_the_lead(wealth, tables[:count], lead)
            wealth[:] = 0
            timed_wealth[:] = 0
            if stop:
                return i
    return -1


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


@compiled
def _name_the_lead(
    wealth: NDArray[np.float64], tables: NDArray[np.int64], lead: NDArray[np.int64]
) -> None:
    group, most = EVERYONE, GROUP_LEAD * wealth[EVERYONE].sum()
    for candidate in tables[1:]:
        if wealth[candidate].sum() > most:
            group, most = candidate, wealth[candidate].sum()
    lead[0], lead[1] = wealth[group].argmax() // BETS, group
