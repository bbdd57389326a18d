"""Checks on a model that can only warn: its case mix, and whether clinicians agree too often."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import msgspec

from schemas import DriftEvent, Scale
from streams.monitoring.checks.warnings import CheckResult, Occasion, Warnings

if TYPE_CHECKING:  # `status` reads this class, and loads neither numpy nor numba
    import numpy as np
    from numpy.typing import NDArray

    from detectors.case_mix import MixComparison
    from streams.monitoring.drift.outcomes import Outcomes

AGREEMENT_BLOCK = 500
# Copying half of the predictions halves the errors. A cautious calibration saves a few.
SUSPICIOUS_ERROR_RATIO = 0.65
AGREEMENT_DEVIATIONS = 4
MISSING_OVERRIDES = (
    "Many referrals have no label, and hardly any of the rest are overridden. If the overrides are "
    "not being sent, a change would go unseen."
)


class ModelHealth(msgspec.Struct):
    warnings: Warnings = msgspec.field(default_factory=Warnings)
    case_mix: bytes | None = None
    expected_accuracy: float | None = None
    # The open block of outcomes whose prediction the clinician could see.
    seen: int = 0
    errors: int = 0
    expected_errors: float = 0.0

    def note_predictions(
        self, rows: NDArray[np.float64], scale: Scale, occasion_of: Callable[[int], Occasion]
    ) -> Iterator[DriftEvent]:
        from detectors import CaseMixDetector

        detector = CaseMixDetector(len(scale.classes))
        if self.case_mix:
            detector.restore(self.case_mix)
        for comparison in detector.update_many(rows):
            if comparison.shifted != (detector.name in self.warnings.open):
                summary = _describe(comparison, scale) if comparison.shifted else None
                result = CheckResult(
                    detector.name, summary, "virtual", comparison.now.expected_accuracy
                )
                yield from self.warnings.update(result, occasion_of(comparison.row))
        self.case_mix, self.expected_accuracy = detector.snapshot(), detector.expected_accuracy

    def note_outcomes(
        self, outcomes: Outcomes, blind: NDArray[np.bool_], occasion_of: Callable[[int], Occasion]
    ) -> Iterator[DriftEvent]:
        rows, wrong = (~blind & ~outcomes.assumed).nonzero()[0], outcomes.wrong
        doubts = 1 - outcomes.probabilities.max(axis=1)
        while len(rows):
            room = AGREEMENT_BLOCK - self.seen
            block, rows = rows[:room], rows[room:]
            self.seen += len(block)
            self.errors += int(wrong[block].sum())
            self.expected_errors += float(doubts[block].sum())
            if self.seen == AGREEMENT_BLOCK:
                if result := self._agreement():
                    yield from self.warnings.update(result, occasion_of(int(block[-1])))
                self.seen, self.errors, self.expected_errors = 0, 0, 0.0

    def changes_in_overrides(
        self, vanished: NDArray[np.bool_]
    ) -> Iterator[tuple[int, CheckResult]]:
        """`vanished` says after each referral whether overrides have gone missing."""
        name = "missing_overrides"
        before = vanished.copy()
        before[:1], before[1:] = name in self.warnings.open, vanished[:-1]
        for row in (vanished != before).nonzero()[0].tolist():
            yield row, CheckResult(name, MISSING_OVERRIDES if vanished[row] else None)

    def _agreement(self) -> CheckResult | None:
        errors, expected = self.errors, self.expected_errors
        deviation = (expected * (1 - expected / self.seen)) ** 0.5
        if errors < min(
            SUSPICIOUS_ERROR_RATIO * expected, expected - AGREEMENT_DEVIATIONS * deviation
        ):
            return CheckResult(
                "agreement",
                f"Clinicians agreed with {1 - errors / self.seen:.0%} of recent predictions, and "
                f"the model expected {1 - expected / self.seen:.0%}; copied labels hide a change.",
            )
        return CheckResult("agreement", None) if errors > expected - 2 * deviation else None


def _describe(comparison: MixComparison, scale: Scale) -> str:
    now, usual = comparison.now, comparison.usual
    moved = int(abs(now.shares - usual.shares).argmax())
    shares = f"{now.shares[moved]:.0%}", f"{usual.shares[moved]:.0%}"
    mix = f"{shares[0]} are predicted {scale.classes[moved]}, against {shares[1]} before, and "
    return (
        f"The referrals have changed: {mix if shares[0] != shares[1] else ''}the model now expects "
        f"to be right on {now.expected_accuracy:.0%}, against {usual.expected_accuracy:.0%}."
    )
