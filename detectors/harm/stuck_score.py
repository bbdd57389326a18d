"""Notices that a model has begun to give everyone the same answer. It needs no labels."""

import math
from collections.abc import Iterator

import numpy as np

from detectors import snapshots
from detectors.outcomes import Rows

SPREAD_BLOCK = 200  # predictions, so that a whole block is stuck within 400
USUAL_BLOCKS = 25  # the first, of which the least varied is the standard
# Of the usual spread of the log odds. Between the two, nothing is said.
STUCK, VARIED = 0.2, 0.5
MOST_SPREAD = 0.25  # odds that differ by more are not "the same answer"
LEAST_SPREAD = 0.05  # a model that has always varied less cannot be seen to stick
SMALLEST_CHANCE = 1e-4


class StuckScoreDetector:
    """
    Examples
    --------
    >>> scores = np.append(np.linspace(0.01, 0.6, 100).tolist() * 4, [0.03] * 200)
    >>> list(StuckScoreDetector(2).update_many(np.column_stack([scores, 1 - scores])))
    [(399, False), (599, True)]
    """

    name = "stuck_score"

    def __init__(self, classes: int) -> None:
        self._registers = np.array([0, 0, math.inf])  # predictions, usual blocks, their spread
        self._sums = np.zeros((2, classes))  # of the open block's log odds, and of their squares

    def update_many(self, rows: Rows) -> Iterator[tuple[int, bool]]:
        """The last row of each block that tells, and whether the score is stuck in it."""
        chances = rows.clip(SMALLEST_CHANCE, 1 - SMALLEST_CHANCE)
        logits, (seen, blocks, usual) = np.log(chances / (1 - chances)), self._registers.tolist()
        ends = np.arange(SPREAD_BLOCK - int(seen) % SPREAD_BLOCK, len(rows) + 1, SPREAD_BLOCK)
        padded = np.pad(np.stack([logits, logits**2], axis=1), [(0, 1), (0, 0), (0, 0)])
        sums = np.add.reduceat(padded, np.append(0, ends))
        sums[0] += self._sums
        means, squares = np.moveaxis(sums[:-1] / SPREAD_BLOCK, 1, 0)
        spreads = (squares - means**2).max(axis=1).clip(0) ** 0.5
        for end, spread in zip(ends.tolist(), spreads.tolist(), strict=True):
            is_stuck = (
                bool(blocks) and usual >= LEAST_SPREAD and spread < min(STUCK * usual, MOST_SPREAD)
            )
            if blocks and (is_stuck or spread >= VARIED * usual):
                yield end - 1, is_stuck
            if not is_stuck and blocks < USUAL_BLOCKS:
                blocks, usual = blocks + 1, min(usual, spread)
        self._registers[:], self._sums = (seen + len(rows), blocks, usual), sums[-1]

    def snapshot(self) -> bytes:
        state = snapshots.bytes_of((self._registers, self._sums))
        return snapshots.pack(self.name, self._sums.shape, state)

    def restore(self, snapshot: bytes) -> None:
        state = snapshots.unpack(self.name, self._sums.shape, snapshot)
        snapshots.fill((self._registers, self._sums), state)
