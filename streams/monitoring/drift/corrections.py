"""What the monitor expects of a model's labels: its probabilities, corrected by experience."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from classifier.calibration.correction import TRUST_AFTER_A_CHANGE, Correction
from detectors.betting import EVERYONE
from streams.monitoring.drift.outcomes import Outcomes

# A correction is refitted after this many outcomes, each time without the latest, so that
# a change that is under way is not learned as normal. After the last it stands still.
REFIT_AGES = (100, 200, 500, 1000, 2000)
LEARNED_SHARE = 0.8
# A gross misfit shows before this, and must raise an incident rather than be learned.
FIRST_BASELINE_AGE = 500
# The same goes for a model whose accuracy is this far from its confidence. Calibrating on 200
# cases leaves a gap of 0.03 by chance.
MAX_BASELINE_GAP = 0.07
CHANCE_DEVIATIONS = 3
# How many cases speak for leaving the probabilities alone. Tuned on emergency notes.
TRUST_PER_CALIBRATION_CASE = 1.5


class Layer(msgspec.Struct):
    """A correction that is being learned from the outcomes from position `since` on."""

    since: int
    group: int = EVERYONE
    correction: Correction | None = None
    cases: int = 0  # that it was fitted to
    overconfident: bool = False  # of a baseline that had too much to correct
    age: int = 0  # the outcomes that there were at its last refit

    @property
    def refit_at(self) -> int | None:
        """A position."""
        return next((self.since - 1 + age for age in REFIT_AGES if age > self.age), None)

    def learn_baseline(self, outcomes: Outcomes, calibration_cases: int) -> None:
        """Take up the small errors that any calibration leaves, so that slack can shrink."""
        older = self._older(outcomes)
        if self.age >= FIRST_BASELINE_AGE:
            confidence = older.probabilities.max(axis=1)
            gap = confidence.mean() - (1 - older.wrong.mean())
            self.cases, self.correction = len(older), None
            self.overconfident = bool(gap >= MAX_BASELINE_GAP)
            by_chance = (confidence * (1 - confidence)).sum() ** 0.5 / len(older)
            # More agreement than chance explains is copied labels or late overrides, not the model.
            if -CHANCE_DEVIATIONS * by_chance < gap < MAX_BASELINE_GAP:
                self.correction = Correction.fit(
                    older.probabilities,
                    older.labels,
                    TRUST_PER_CALIBRATION_CASE * calibration_cases,
                )

    def learn_change(self, outcomes: Outcomes) -> None:
        older = self._older(outcomes)
        if self.age >= REFIT_AGES[0]:
            self.cases = len(older)
            self.correction = Correction.fit(
                older.probabilities, older.labels, TRUST_AFTER_A_CHANGE
            )

    def _older(self, outcomes: Outcomes) -> Outcomes:
        self.age = len(outcomes)
        older = outcomes[: round(LEARNED_SHARE * len(outcomes))]
        return older[older.within(self.group)]


def forecast(layers: Sequence[Layer], outcomes: Outcomes) -> NDArray[np.float64]:
    """Each layer's correction replaces those before it, within its group."""
    rows = outcomes.probabilities
    for layer in layers:
        if layer.correction:
            corrected = layer.correction.apply(outcomes.probabilities)
            rows = np.where(outcomes.within(layer.group)[:, None], corrected, rows)
    return rows
