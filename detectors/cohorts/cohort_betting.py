"""Bets on thousands of cohorts at once, each against a baseline of its own."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors import snapshots
from detectors.cohorts.memberships import Keys, Memberships
from detectors.compiled import compiled
from detectors.outcomes import Labels, Rows
from detectors.overrides import OverrideTable, distinct_overrides, override_table
from detectors.status import Evidence

# A block of outcomes joins the baselines when the next has ended, so that a change that is under
# way is not learned as normal.
BLOCK = 1000
# Then a baseline stands still, so that a slow change shows too.
MAX_BASELINE_CASES = 1000
# Of cohorts times overrides. It keeps the state under 2 MB.
MAX_CELLS, MAX_COHORTS, MIN_COHORTS = 40_000, 4096, 512
KEPT_WHEN_FULL = 0.75

_SIGHTINGS = 2**16  # counters that keys share until they are common enough for a row
_SEEN, _USED = range(2)  # the registers
_BASELINE, _EARLIER, _LATEST = range(3)
_EXPECTED, _OBSERVED = range(2)


class Wagers(NamedTuple):
    """How one kind of cohort is bet on. Tuned on emergency notes."""

    name: str
    # Each bet: that an override's odds have risen by a factor, and that it takes a further share.
    bets: tuple[tuple[float, float], ...]
    floor: float  # of every forecast
    slack: float  # on the odds, for a cohort with a long baseline
    doubt: float  # and further, for one with none
    cases_to_join: int


TERM_WAGERS = Wagers("terms", ((1, 0.5), (1, 0.9)), 0.005, 1.7, 1.6, 2)
GROUP_WAGERS = Wagers("groups", ((2.5, 0), (1, 0.1), (1, 0.3), (1, 0.8)), 0.01, 1.4, 2.0, 1)


class CohortAlarm(NamedTuple):
    row: int
    key: int


class CohortDetector:
    """Detects that one cohort is overruled more often than the model and its own past forecast.

    It is the betting detector, with an outcome's stake split among its cohorts. A model that is
    calibrated overall is not so for every word or site. So each cohort's forecast is raised by
    what its older outcomes showed, and its slack shrinks as they add up. Only totals are kept.

    Examples
    --------
    >>> cohorts = Memberships.of([[7]] * 20 + [[8], [7]] * 20)
    >>> rows, labels = np.tile([0.9, 0.1], (60, 1)), np.array([0] * 20 + [1, 0] * 20)
    >>> CohortDetector(GROUP_WAGERS, 3000, 2).scan_to_drift(rows, labels, cohorts)[1].key
    8
    """

    def __init__(
        self, wagers: Wagers, threshold: float, classes: int, ranks: Sequence[int] | None = None
    ) -> None:
        self.name, self._wagers, self._threshold = wagers.name, wagers, float(threshold)
        table = override_table(classes, ranks)
        self._table = table[distinct_overrides(table)]
        overrides = len(self._table)
        self._settings = classes, overrides, len(wagers.bets), *(ranks or ())
        size = min(max(MAX_CELLS // overrides, MIN_COHORTS), MAX_COHORTS)
        self._registers, self._sightings = np.zeros(2, np.int64), np.zeros(_SIGHTINGS, np.uint8)
        self._keys, self._cases = np.zeros(size, np.int64), np.zeros((size, 3), np.float32)
        self._totals = np.zeros((size, 3, 2, overrides), np.float32)
        self._wealth = np.zeros((size, overrides, len(wagers.bets)), np.float32)

    def scan_to_drift(
        self, rows: Rows, labels: Labels, cohorts: Memberships
    ) -> tuple[Evidence, CohortAlarm | None]:
        """Take checked outcomes up to the first alarm, and leave the rest. It clears no wealth."""
        evidence, start, wagers = np.zeros(len(rows)), 0, self._wagers
        rules = self._table, np.array(wagers.bets, float), *wagers[2:], self._threshold
        while start < len(rows):
            part = slice(start, start + BLOCK - int(self._registers[_SEEN]) % BLOCK)
            own = cohorts[part]
            outcomes = rows[part], labels[part], own.rows, own.keys, evidence[part]
            state = (
                self._registers,
                self._sightings,
                self._keys,
                self._cases,
                self._totals,
                self._wealth,
            )
            row, key = _kernel(*(state + rules + outcomes))
            self._registers[_SEEN] += own.outcomes if row < 0 else row + 1
            if not self._registers[_SEEN] % BLOCK:
                self._end_block()
            if row >= 0:
                return evidence, CohortAlarm(start + row, key)
            start += own.outcomes
        return evidence, None

    def restart(self, changed: Sequence[int] | None = ()) -> None:
        """Clear all wealth. The `changed` cohorts, or with None all, learn nothing from of late."""
        own = slice(self._registers[_USED]) if changed is None else np.isin(self._keys, changed)
        self._cases[own, _EARLIER:] = self._totals[own, _EARLIER:] = 0
        self._wealth[: self._registers[_USED]] = 0

    def accept(self, key: int) -> None:
        """Take what a cohort has shown of late for its baseline."""
        own = self._keys == key
        for tally in (self._cases, self._totals):
            tally[own, _BASELINE], tally[own, _EARLIER:] = tally[own, _EARLIER:].sum(axis=1), 0
        self._wealth[own] = 0

    @property
    def has_begun(self) -> bool:
        return bool(self._registers[_SEEN])

    def snapshot(self) -> bytes:
        state = snapshots.bytes_of((self._registers, *self._in_use))
        return snapshots.pack(self.name, self._settings, state)

    def restore(self, snapshot: bytes) -> None:
        state = snapshots.unpack(self.name, self._settings, snapshot)
        self._registers[:] = np.frombuffer(state, np.int64, 2)
        snapshots.fill((self._registers, *self._in_use), state)

    @property
    def _in_use(self) -> tuple[NDArray[np.generic], ...]:
        used = self._registers[_USED]
        sightings = self._sightings[: _SIGHTINGS * (self._wagers.cases_to_join > 1)]
        rows = self._keys, self._cases, self._totals, self._wealth
        return sightings, *(array[:used] for array in rows)

    def _end_block(self) -> None:
        used = int(self._registers[_USED])
        cases, totals = self._cases[:used], self._totals[:used]
        learns = cases[:, _BASELINE] < MAX_BASELINE_CASES
        lately = cases[:, _EARLIER:].sum(axis=1)
        for tally in (cases, totals):
            tally[learns, _BASELINE] += tally[learns, _EARLIER]
            tally[:, _EARLIER], tally[:, _LATEST] = tally[:, _LATEST], 0
        if self._registers[_SEEN] % (4 * BLOCK) == 0:
            self._sightings >>= 1
        if used > (kept := int(KEPT_WHEN_FULL * len(self._keys))):
            commonest = np.sort(np.argsort(-lately, kind="stable")[:kept])
            for array in (self._keys, self._cases, self._totals, self._wealth):
                array[:kept] = array[commonest]
            self._registers[_USED] = kept


@compiled
def _kernel(
    registers: NDArray[np.int64],
    sightings: NDArray[np.uint8],
    known: Keys,
    cases: NDArray[np.float32],
    totals: NDArray[np.float32],
    wealth: NDArray[np.float32],
    table: OverrideTable,
    bets: NDArray[np.float64],
    floor: float,
    slack: float,
    doubt: float,
    cases_to_join: int,
    threshold: float,
    rows: Rows,
    labels: Labels,
    member_rows: NDArray[np.int64],
    member_keys: Keys,
    evidence: Evidence,
) -> tuple[int, int]:
    """Return the row of the first alarm and its cohort's key, or else -1."""
    place_of = {known[place]: place for place in range(registers[_USED])}
    allowances = np.zeros((len(known), len(table), 3))  # each cohort's, once it is worked out
    places, chances = np.empty(len(known), np.int64), np.empty(len(table))
    pair = 0
    for i in range(len(rows)):
        count = 0
        while pair < len(member_rows) and member_rows[pair] == i:
            key = member_keys[pair]
            pair += 1
            if key not in place_of:
                sightings[key % _SIGHTINGS] = min(sightings[key % _SIGHTINGS] + 1, cases_to_join)
                if sightings[key % _SIGHTINGS] < cases_to_join or registers[_USED] == len(known):
                    continue
                place = place_of[key] = registers[_USED]
                known[place], cases[place], totals[place], wealth[place] = key, 0, 0, 0
                registers[_USED] += 1
            places[count] = place_of[key]
            count += 1
        if not count:
            continue

        predicted, possible = rows[i].argmax(), 0
        for override in range(len(table)):
            chance, can_happen = 0.0, False
            for c in range(rows.shape[1]):
                chance += table[override, predicted, c] * rows[i, c]
                can_happen |= table[override, predicted, c]
            chances[override] = min(chance, 1.0) if can_happen else -1.0
            possible += can_happen
        stake, most, lead = 1 / (count * possible * len(bets)), 0.0, 0
        for place in places[:count]:
            if not allowances[place, 0, 2]:
                baseline = cases[place, _BASELINE], totals[place, _BASELINE]
                _allow_for(*baseline, slack, doubt, allowances[place])
            cases[place, _LATEST] += 1
            held = 0.0
            for override in range(len(table)):
                if chances[override] < 0:
                    continue
                happened = table[override, predicted, labels[i]]
                totals[place, _LATEST, _EXPECTED, override] += chances[override]
                totals[place, _LATEST, _OBSERVED, override] += happened
                further, rise, spare = allowances[place, override]
                chance = floor + (1 - floor) * chances[override]
                chance = _at_odds(
                    max(_at_odds(chance, rise), further + (1 - further) * chance), spare
                )
                for bet in range(len(bets)):
                    rise, share = bets[bet, 0], bets[bet, 1]
                    ratio = (1 - share) * (rise if happened else 1.0) / (1 + (rise - 1) * chance)
                    if happened:
                        ratio += share / chance
                    wealth[place, override, bet] = (wealth[place, override, bet] + stake) * ratio
                    held += wealth[place, override, bet]
            if held > most:
                most, lead = held, place
        if most > 1:
            evidence[i] = min(math.log(most) / math.log(threshold), 1.0)
        if most >= threshold:
            wealth[lead] *= threshold / most  # an alarm that is put off must not overflow
            return i, known[lead]
    return -1, 0


@compiled
def _at_odds(chance: float, factor: float) -> float:
    return chance * factor / (1 + (factor - 1) * chance)


@compiled
def _allow_for(
    cases: float, totals: NDArray[np.float32], slack: float, doubt: float, out: NDArray[np.float64]
) -> None:
    """For each override, a baseline's excess as a share and as odds, and the slack on top."""
    for override in range(len(out)):
        expected, observed = totals[_EXPECTED, override], totals[_OBSERVED, override]
        others = max(0.0, cases - expected)
        out[override, 0] = max(0.0, observed - expected) / (others + 2)
        out[override, 1] = (observed + 2) * (others + 2) / ((expected + 2) * (cases - observed + 2))
        out[override, 2] = slack * doubt ** (2 / (2 + min(expected, others)))
