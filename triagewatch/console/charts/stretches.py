"""Cuts a model's timeline where it was not serving, so that no line is drawn through that."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from streams.monitoring.answer import QUIET_SPELL
from streams.monitoring.history.timeline import FINEST_BIN, Timeline
from streams.registry.audit_log import Stint

UNUSUAL = 4  # times what is usual for this model between two of its outcomes


def stretches_of(
    timeline: Timeline, others: Sequence[Timeline], stints: Sequence[Stint]
) -> list[slice]:
    """Of its bins. One that spans a gap starts the next stretch, as it has that stretch's time."""
    times, outcomes = timeline.bins["received_at"], timeline.bins["outcomes"][1:]
    theirs = np.zeros(len(times))
    for other in others:
        theirs += np.interp(times, other.bins["received_at"], other.positions)
    # Only our own models have stints. Any other's gap shows in the time, or in who had the turns.
    is_gap = _is_unusual(np.diff(theirs), outcomes, FINEST_BIN)
    is_gap |= _is_unusual(np.diff(times), outcomes, QUIET_SPELL)
    for earlier, later in pairwise(stints):
        is_gap |= (
            (times[:-1] < later.start) & (times[1:] >= later.start) & (earlier.end != later.start)
        )
    edges = [0, *(np.flatnonzero(is_gap) + 1).tolist(), len(times)]
    return [slice(*each) for each in pairwise(edges)]


def _is_unusual(
    amounts: NDArray[np.float64], outcomes: NDArray[np.float64], least: float
) -> NDArray[np.bool_]:
    usual = np.median(amounts / outcomes) if len(amounts) else 0
    return np.asarray(amounts > least + UNUSUAL * usual * outcomes)
