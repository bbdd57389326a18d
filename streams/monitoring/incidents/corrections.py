"""What the monitor expects of a model's labels: its probabilities, corrected by experience."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from classifier.calibration.calibration import Calibration
from classifier.calibration.correction import TRUST_AFTER_A_CHANGE, Correction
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
ROUNDED_TO_NOTHING = 1e-4


class Layer(msgspec.Struct):
    """A correction that is being learned from the outcomes from position `since` on."""

    since: int
    correction: Correction | None = None
    calibration: Calibration | None = None  # before it, for a model that has never fitted
    cases: int = 0  # that it was fitted to
    age: int = 0  # the outcomes that there were at its last refit

    @property
    def refit_at(self) -> int | None:
        """A position."""
        return next((self.since - 1 + age for age in REFIT_AGES if age > self.age), None)

    def learn_baseline(self, older: Outcomes, calibration_cases: int) -> None:
        """Take up the small errors that any calibration leaves, so that slack can shrink."""
        if self.age >= FIRST_BASELINE_AGE and len(older):
            confidence = older.probabilities.max(axis=1)
            gap = confidence.mean() - (1 - older.wrong.mean())
            self.cases, self.correction = len(older), None
            by_chance = (confidence * (1 - confidence)).sum() ** 0.5 / len(older)
            # More agreement than chance explains is copied labels or late overrides, not the model.
            if -CHANCE_DEVIATIONS * by_chance < gap < MAX_BASELINE_GAP:
                self.correction = Correction.fit(
                    older.probabilities,
                    older.labels,
                    TRUST_PER_CALIBRATION_CASE * calibration_cases,
                )

    def learn_change(self, older: Outcomes, never_fitted: bool) -> None:
        if self.age >= REFIT_AGES[0] and len(older):
            if never_fitted:  # class weights shift the odds further than a correction can
                self.calibration = Calibration.fit(scores_of(older.probabilities), older.labels)
            self.cases, rows = len(older), self._calibrated(older.probabilities)
            self.correction = Correction.fit(rows, older.labels, TRUST_AFTER_A_CHANGE)

    def _calibrated(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.calibration.apply(scores_of(rows)) if self.calibration else rows


def forecast(layers: Sequence[Layer], outcomes: Outcomes) -> NDArray[np.float64]:
    """By the last layer that has learned a correction."""
    for layer in reversed(layers):
        if layer.correction:
            return layer.correction.apply(layer._calibrated(outcomes.probabilities))
    return outcomes.probabilities


def scores_of(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.log(rows.clip(min=ROUNDED_TO_NOTHING)))
