"""Whether a model reads the note. After a wholesale change, one that does not beats a stale one."""

import numpy as np
from numpy.typing import NDArray

CHANCE_OF_FALSE_SKILL, SHUFFLES = 0.002, 1999
LEAST_PROBABILITY = 0.02  # so that one confident error cannot outweigh many right answers
# A model that has learned from shuffled labels keeps a trace of its parent's skill, which the
# shuffles alone would find. So it must also cut guessing's Brier score by this over the root of
# the number of cases: a fifth on 50. `benchmarks/gate.py` measures both sides of that.
LEAST_GAIN = 1.4


def has_skill(rows: NDArray[np.float64], labels: NDArray[np.int64]) -> bool:
    """Against a guess from how often each label occurs among these very cases."""
    if len(labels) == 0:
        return False
    cases, truth = np.arange(len(labels)), np.eye(rows.shape[1])[labels]
    guessing = truth.var(axis=0).sum() * len(labels)
    if ((rows - truth) ** 2).sum() >= guessing * (1 - LEAST_GAIN / np.sqrt(len(labels))):
        return False
    scores, chance = np.log(rows.clip(LEAST_PROBABILITY)), np.random.default_rng(0)
    actual = scores[cases, labels].sum()
    as_good = sum(
        scores[cases, chance.permutation(labels)].sum() >= actual for _ in range(SHUFFLES)
    )
    return bool((as_good + 1) / (SHUFFLES + 1) <= CHANCE_OF_FALSE_SKILL)
