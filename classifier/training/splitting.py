"""Divides cases between training, calibration and testing."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from more_itertools import map_reduce
from scipy.cluster.hierarchy import DisjointSet

from classifier.training.config import MIN_CASES
from schemas import InputError

# Together about the paper's fifth, with more for calibration because the detectors test it.
CALIBRATION_SHARE = 0.15
TEST_SHARE = 0.1
PAPER_VALIDATION_SHARE = 0.2
# A small file gives up to a quarter of its cases to come near this many.
WANTED_CALIBRATION_CASES = 100
MAX_CALIBRATION_SHARE = 0.25
MAX_HELD_OUT_CASES = 2_000  # measures accuracy to a point; further cases do more good in training
# A unit this many times the usual size, such as "abd pain", would swamp the cases held out with it.
LARGE_UNIT = 3

Unit = list[int]  # cases that must stay on one side of every split


@dataclass(frozen=True)
class Split:
    """Indices of cases."""

    training: list[int]
    calibration: list[int]
    test: list[int]


def units_of(*keys: Sequence[Hashable | None]) -> list[Unit]:
    """Join the cases that share a key of any kind, such as their text or their patient."""
    joined = DisjointSet(range(len(keys[0])))
    for kind in keys:
        first_with: dict[Hashable, int] = {}
        for case, key in enumerate(kind):
            if key is not None:
                joined.merge(first_with.setdefault(key, case), case)
    units = sorted(map(sorted, joined.subsets()))
    if len(units) < MIN_CASES:
        raise InputError(
            f"training needs at least {MIN_CASES} different notes with a label (or that many "
            f"groups, with --group), and there are {len(units)}"
        )
    return units


@dataclass(frozen=True)
class Splitter:
    """Every split keeps units whole and classes in proportion, and trains on every class."""

    units: Sequence[Unit]
    labels: Sequence[int]
    seed: int
    as_in_paper: bool = False
    known: frozenset[int] = frozenset()  # cases that a parent was trained on; never held out

    def at_random(self, test: bool) -> Split:
        count = len(self.units)
        tested = min(TEST_SHARE, MAX_HELD_OUT_CASES / count) if test else 0.0
        wanted = max(CALIBRATION_SHARE, WANTED_CALIBRATION_CASES / count)
        calibrated = min(wanted, MAX_CALIBRATION_SHARE, MAX_HELD_OUT_CASES / count)
        if self.as_in_paper:
            calibrated = PAPER_VALIDATION_SHARE * (1 - tested)
        parts = self._deal([1 - calibrated - tested, calibrated, tested], first_has_all=True)
        split = Split(*map(_cases_of, parts))
        if not split.calibration or (test and not split.test):
            if self.known:
                raise InputError("the --from model was trained on these cases; it needs new ones")
            raise InputError("nearly every case has a label of its own; is this the right column?")
        return split

    def by_time(self, times: Sequence[float]) -> Split:
        """Test on the latest cases, as the model will be used on later ones still.

        A late case whose unit began earlier is left out, as it belongs on neither side.
        """
        in_order = np.argsort(times, kind="stable")
        late = set(in_order[-min(round(TEST_SHARE * len(times)), MAX_HELD_OUT_CASES) :].tolist())
        tested = [u for u in self.units if late.issuperset(u) and self.known.isdisjoint(u)]
        if not tested:
            raise InputError("each of the latest cases repeats an earlier note or group")
        earlier = ([case for case in unit if case not in late] for unit in self.units)
        return self._testing(tested, list(filter(None, earlier)))

    def in_folds(self, count: int) -> list[Split]:
        """Every case that is not known is tested in one of the splits."""
        new = replace(self, units=[unit for unit in self.units if self.known.isdisjoint(unit)])
        folds = filter(None, new._deal([1 / count] * count, first_has_all=False))
        return [self._testing(fold, self._without(fold)) for fold in folds]

    def _without(self, units: Sequence[Unit]) -> list[Unit]:
        firsts = {unit[0] for unit in units}
        return [unit for unit in self.units if unit[0] not in firsts]

    def _testing(self, tested: Sequence[Unit], rest: Sequence[Unit]) -> Split:
        return replace(replace(self, units=rest).at_random(test=False), test=_cases_of(tested))

    def _deal(self, shares: Sequence[float], first_has_all: bool) -> list[list[Unit]]:
        """Class by class, give each unit to the part that is owed the most cases."""
        order = np.random.default_rng(self.seed).permutation(len(self.units))
        by_class = map_reduce((self.units[n] for n in order), lambda unit: self.labels[unit[0]])
        parts: list[list[Unit]] = [[] for _ in shares]
        owed = np.zeros(len(shares))
        large = LARGE_UNIT * np.median(list(map(len, self.units)))
        dealt: set[int] = set()
        for members in by_class.values():
            for unit in sorted(members, key=self.known.isdisjoint):
                owed += np.multiply(shares, len(unit))
                classes = {self.labels[case] for case in unit}
                can_leave = classes <= dealt and len(unit) <= large and self.known.isdisjoint(unit)
                part = 0 if first_has_all and not can_leave else int(owed.argmax())
                dealt |= classes
                owed[part] -= len(unit)
                parts[part].append(unit)
        return parts


def _cases_of(units: Sequence[Unit]) -> list[int]:
    return sorted(case for unit in units for case in unit)
