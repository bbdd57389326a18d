"""Divides cases between training, calibration and testing."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from classifier.recipe import MIN_CASES
from schemas import InputError

# Together about the paper's fifth, with more for calibration because the detectors test it.
CALIBRATION_SHARE = 0.15
TEST_SHARE = 0.1
# A small file gives up to a quarter of its cases to come near this many.
WANTED_CALIBRATION_CASES = 100
MAX_CALIBRATION_SHARE = 0.25
MAX_HELD_OUT_CASES = 2_000  # measures accuracy to a point; further cases do more good in training


@dataclass(frozen=True)
class Split:
    """Indices of cases."""

    training: list[int]
    calibration: list[int]
    test: list[int]


def split_cases(keys: Sequence[Hashable], labels: Sequence[int], seed: int, test: bool) -> Split:
    """Split each class in proportion. Cases with one key stay together, and every class trains."""
    copies: dict[Hashable, list[int]] = defaultdict(list)
    for index, key in enumerate(keys):
        copies[key].append(index)
    if len(copies) < MIN_CASES:
        raise InputError(
            f"training needs at least {MIN_CASES} different notes with a label, "
            f"and there are {len(copies)}"
        )
    groups = list(copies.values())
    by_class: dict[int, list[list[int]]] = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(groups)):
        by_class[labels[groups[index][0]]].append(groups[index])

    count = len(groups)
    wanted = min(max(CALIBRATION_SHARE, WANTED_CALIBRATION_CASES / count), MAX_CALIBRATION_SHARE)
    held_out = np.minimum([wanted, TEST_SHARE if test else 0], MAX_HELD_OUT_CASES / count)
    shares = np.array([1 - held_out.sum(), *held_out])
    parts: list[list[int]] = [[], [], []]
    owed = np.zeros(len(parts))
    trained: set[int] = set()
    for members in by_class.values():
        for group in members:
            owed += shares
            classes = {labels[index] for index in group}
            part = int(owed.argmax()) if classes <= trained else 0
            trained |= classes
            owed[part] -= 1
            parts[part] += group
    split = Split(*map(sorted, parts))
    if not split.calibration or (test and not split.test):
        raise InputError("nearly every case has a label of its own; is this the right column?")
    return split
