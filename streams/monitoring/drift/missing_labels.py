"""Decides what a missing label means: nothing, or that the clinician agreed.

Where the labels are a fair sample, referrals without one are left out. Where overrides are recorded
and agreement is not, or only weeks later, that would make a sound model look broken. Counting them
as agreed cannot cause an alarm, because no detector bets on agreement.

Each decision rests on earlier referrals alone, so it cannot pick outcomes by their labels.
"""

import math

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import compiled

UNLABELLED = -1
LEFT_OUT, AS_LABELLED, AS_AGREED = range(3)

# With more labelled than this, the missing ones cannot raise the odds of an override past slack.
WELL_COVERED = 0.85
COVERAGE_MEMORY, FIRST_REFERRALS = 1000, 20
# The evidence that each of these takes, in nats. Bias must show before the detectors could alarm.
BIASED, FAIR, NEW_HABIT, TOO_FEW, GONE = 4.0, -5.0, 8.0, 6.0, 10.0
# On the way to that, a few overrides with nothing between them could already alarm.
LEANING = 1.5
# A new habit labels, or leaves unlabelled, at most this share of what the old one did.
HABIT_RATIO = 0.6
# With only this share of the expected overrides, silence does not mean agreement either.
FEW_OVERRIDES = 0.4
HARDLY_ANY_OVERRIDES = 0.2


def uses_of(
    rows: NDArray[np.float64], labels: NDArray[np.int64], habit: list[float]
) -> tuple[NDArray[np.int8], NDArray[np.bool_], list[float]]:
    """How to use each referral, whether overrides have gone missing by then, and the next `habit`.

    The first `habit` is empty.
    """
    state, uses = np.array(habit or [0.0] * 10), np.empty(len(labels), np.int8)
    vanished = np.empty(len(labels), bool)
    doubts = (1 - rows.max(axis=1)).clip(0.001, 0.999)
    _kernel(state, doubts, labels != UNLABELLED, labels != rows.argmax(axis=1), uses, vanished)
    return uses, vanished, state.tolist()


@compiled
def _kernel(
    state: NDArray[np.float64],
    doubts: NDArray[np.float64],
    labelled: NDArray[np.bool_],
    differs: NDArray[np.bool_],
    uses: NDArray[np.int8],
    vanished: NDArray[np.bool_],
) -> None:
    seen, coverage, fall, rise, bias, is_biased, lack, is_lacking, gap, is_gone = state
    for i in range(len(uses)):
        uses[i] = AS_LABELLED if labelled[i] else AS_AGREED if is_biased else LEFT_OUT
        if is_lacking if is_biased else bias > LEANING:
            uses[i] = LEFT_OUT
        override = labelled[i] and differs[i]

        # Has the share that is labelled changed? Then a sample that was fair may not be now.
        share = min(max(coverage, 0.02), 0.98)
        if seen >= FIRST_REFERRALS:
            fall = max(0, fall + _for_fewer(share, labelled[i]))
            rise = max(0, rise + _for_fewer(1 - share, not labelled[i]))
        if max(fall, rise) > NEW_HABIT:
            seen, fall, rise, bias = 0, 0, 0, max(bias, 0)
        seen = min(seen + 1, COVERAGE_MEMORY)
        coverage += (labelled[i] - coverage) / seen

        # Do the labels look like a fair sample, or like all the overrides and some of the rest?
        # Once they have proved fair, more overrides are a change, and no sign of bias.
        if coverage > WELL_COVERED:
            if seen >= FIRST_REFERRALS:
                bias, is_biased = 0, 0
        elif labelled[i] and bias > FAIR:
            odds = min(max(1 / coverage, 1.5), 10)
            bias += math.log((odds if override else 1) / (1 + (odds - 1) * doubts[i]))
            bias = min(bias, 2 * BIASED)
            is_biased = bias > (0 if is_biased else BIASED)

        # Counting the unlabelled too, are there about as many overrides as the model expects?
        lack += _for_rarer(FEW_OVERRIDES, doubts[i], override)
        lack = min(max(lack, 0), TOO_FEW + 2)
        is_lacking = lack > (0 if is_lacking else TOO_FEW)

        # The reverse: are labels missing, and the overrides missing from among the rest?
        if coverage > WELL_COVERED and not is_gone:
            gap = 0
        elif labelled[i]:
            gap += _for_rarer(HARDLY_ANY_OVERRIDES, doubts[i], override)
            gap = min(max(gap, 0), GONE + 2)
        vanished[i] = is_gone = gap > (0 if is_gone else GONE)
    state[:] = np.array(
        [seen, coverage, fall, rise, bias, is_biased, lack, is_lacking, gap, is_gone]
    )


@compiled
def _for_fewer(share: float, happened: bool) -> float:
    """One referral's evidence that a share has fallen to `HABIT_RATIO` of itself."""
    return math.log(HABIT_RATIO if happened else (1 - HABIT_RATIO * share) / (1 - share))


@compiled
def _for_rarer(ratio: float, chance: float, happened: bool) -> float:
    """One referral's evidence that overrides come at only `ratio` of their forecast rate."""
    return (1 - ratio) * chance + happened * math.log(ratio)
