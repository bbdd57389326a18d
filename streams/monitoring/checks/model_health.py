"""Checks on a model that can only warn: its predictions, its notes, and undue agreement."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import msgspec

from schemas import DriftEvent, Scale
from schemas.events import WITHHELD, WithheldTerms
from streams.monitoring.checks.warnings import CheckResult, Occasion, Warnings
from streams.monitoring.notes.case_mix_terms import comings_and_goings

if TYPE_CHECKING:  # `status` reads this class, and loads neither numpy nor numba
    import numpy as np
    from numpy.typing import NDArray

    from detectors.case_mix import MixComparison
    from streams.monitoring.drift.outcomes import Outcomes
    from streams.monitoring.notes.notes import Notes

AGREEMENT_BLOCK = 500
# Copying half of the predictions halves the errors. A cautious calibration saves a few.
SUSPICIOUS_ERROR_RATIO = 0.65
AGREEMENT_DEVIATIONS = 4
MISSING_OVERRIDES = (
    "Many referrals have no label, and hardly any of the rest are overridden. If the overrides are "
    "not being sent, a change would go unseen."
)
STUCK_SCORE = (
    "The model has begun to give nearly the same answer to every referral. Check what it is being "
    "sent, and do not rely on it meanwhile."
)
USUAL_NOTES = 2000  # with which a block's are compared
WITHOUT_NOTES = 100  # outcomes in a row
MISSING_NOTES = (
    "Recent referrals have no note that the monitor can read, so a change that touches few "
    "patients would go unseen. Check that notes are sent, and that the retraining worker runs."
)


class ModelHealth(msgspec.Struct):
    warnings: Warnings = msgspec.field(default_factory=Warnings)
    case_mix: bytes | None = None
    expected_accuracy: float | None = None
    # The open block of outcomes whose prediction the clinician could see.
    seen: int = 0
    errors: int = 0
    expected_errors: float = 0.0
    stuck_score: bytes | None = None
    # Where the notes end that the case mix takes as usual, and how many blocks it has compared.
    usual_until: float = 0.0
    blocks: int = 0
    without_notes: int | None = None  # in a row; None until one has had a note

    def note_predictions(
        self,
        rows: NDArray[np.float64],
        scale: Scale,
        notes: Notes,
        occasion_of: Callable[[int], Occasion],
    ) -> Iterator[DriftEvent]:
        from detectors.case_mix import MAX_REFERENCE, MIX_BLOCK, CaseMixDetector
        from detectors.harm.stuck_score import StuckScoreDetector

        mix, stuck = CaseMixDetector(len(scale.classes)), StuckScoreDetector(len(scale.classes))
        for detector, snapshot in ((mix, self.case_mix), (stuck, self.stuck_score)):
            if snapshot:
                detector.restore(snapshot)
        for row, is_stuck in stuck.update_many(rows):
            if is_stuck != (stuck.name in self.warnings.open):
                result = CheckResult(stuck.name, STUCK_SCORE if is_stuck else None, "degraded")
                yield from self.warnings.update(result, occasion_of(row))
        for comparison in mix.update_many(rows):
            is_open = mix.name in self.warnings.open
            if not is_open and self.blocks * MIX_BLOCK < MAX_REFERENCE:
                self.usual_until, self.blocks = occasion_of(comparison.row).place, self.blocks + 1
            if comparison.shifted != is_open:
                occasion, result = occasion_of(comparison.row), CheckResult(mix.name, None)
                if comparison.shifted:
                    words, withheld = self._kinds_of_note(notes, occasion.place, MIX_BLOCK)
                    summary = _describe(comparison, scale) + words
                    accuracy = comparison.now.expected_accuracy
                    result = CheckResult(mix.name, summary, "virtual", accuracy, withheld=withheld)
                yield from self.warnings.update(result, occasion)
        self.case_mix, self.expected_accuracy = mix.snapshot(), mix.expected_accuracy
        self.stuck_score = stuck.snapshot()

    def changes_in_notes(self, has_note: NDArray[np.bool_]) -> Iterator[tuple[int, CheckResult]]:
        import numpy as np

        if self.without_notes is None and not has_note.any():
            return
        rows = np.arange(len(has_note))
        runs = rows - np.maximum.accumulate(
            np.where(has_note, rows, -1 - (self.without_notes or 0))
        )
        if self.without_notes is None:
            runs[: has_note.argmax()] = 0
        self.without_notes = int(runs[-1])
        yield from self._changes("missing_notes", MISSING_NOTES, runs >= WITHOUT_NOTES)

    def note_outcomes(
        self,
        outcomes: Outcomes,
        blind: NDArray[np.bool_],
        troubled: NDArray[np.bool_],
        occasion_of: Callable[[int], Occasion],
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
                if not troubled[block[-1]] and (result := self._agreement()):
                    yield from self.warnings.update(result, occasion_of(int(block[-1])))
                self.seen, self.errors, self.expected_errors = 0, 0, 0.0

    def changes_in_overrides(
        self, vanished: NDArray[np.bool_]
    ) -> Iterator[tuple[int, CheckResult]]:
        """`vanished` says after each referral whether overrides have gone missing."""
        return self._changes("missing_overrides", MISSING_OVERRIDES, vanished)

    def _changes(
        self, name: str, summary: str, holds: NDArray[np.bool_]
    ) -> Iterator[tuple[int, CheckResult]]:
        before = holds.copy()
        before[:1], before[1:] = name in self.warnings.open, holds[:-1]
        for row in (holds != before).nonzero()[0].tolist():
            yield row, CheckResult(name, summary if holds[row] else None)

    def _kinds_of_note(
        self, notes: Notes, until: float, block: int
    ) -> tuple[str, tuple[WithheldTerms, ...]]:
        if not any(notes.leading_up_to(self.usual_until, 1)):  # they have left the archive
            self.usual_until = until
        now = list(map(notes.terms_in, notes.leading_up_to(until, block)))
        usual = list(
            map(notes.terms_in, notes.leading_up_to(self.usual_until, block + USUAL_NOTES))
        )
        text, withheld = "", []
        ends = ("More", until), ("Fewer", self.usual_until)
        for keys, (how, end) in zip(comings_and_goings(now, usual[block:]), ends, strict=True):
            if keys:
                text += f" {how} notes mention {WITHHELD}."
                withheld.append(WithheldTerms(keys=keys, until=end))
        return text, tuple(withheld)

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
