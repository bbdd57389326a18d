"""Which kinds of note have come or gone. It needs no labels."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from schemas.terms import MIN_REFERRALS_A_TERM
from streams.monitoring.notes.notes import Terms

TERMS_NAMED = 3  # each way
# Among thousands of terms, chance gives one of these in about a hundred comparisons.
MIN_G_STATISTIC = 20.0
MIN_RATIO = 1.5


def comings_and_goings(now: Sequence[Terms], usual: Sequence[Terms]) -> tuple[Terms, Terms]:
    """The terms that clearly more notes have than usual, and those that clearly fewer have."""
    return _commoner(now, usual), _commoner(usual, now)


def _commoner(these: Sequence[Terms], those: Sequence[Terms]) -> Terms:
    here, there = (Counter(chain.from_iterable(notes)) for notes in (these, those))
    strengths = {
        key: _g_statistic((count, len(these)), (there[key], len(those)))
        for key, count in here.items()
        if count >= MIN_REFERRALS_A_TERM
        and count * len(those) > MIN_RATIO * there[key] * len(these)
    }
    clear = [key for key, strength in strengths.items() if strength >= MIN_G_STATISTIC]
    return tuple(sorted(clear, key=lambda key: -strengths[key])[:TERMS_NAMED])


def _g_statistic(*samples: tuple[int, int]) -> float:
    """Each sample is the notes that have a term, and all its notes."""
    share = sum(count for count, _ in samples) / sum(size for _, size in samples)
    cells = [(count, size * share) for count, size in samples]
    cells += [(size - count, size * (1 - share)) for count, size in samples]
    return 2 * sum(seen * math.log(seen / expected) for seen, expected in cells if seen)
