"""Compares a candidate with the live model, case by case, on cases that neither has seen."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from classifier.calibration.pathway import pathway_numbers
from classifier.cases import Case
from classifier.evaluation.metrics import log_losses, measure
from classifier.evaluation.under_triage import levels_under
from classifier.serving.classifier import Classifier
from schemas import InputError, Scale
from schemas.events import GateEvidence, Scores
from streams.retraining.schedule import MIN_GATE_CASES
from streams.retraining.skill import has_skill

# The chance that a live model is replaced by a candidate that is no better, over all the tries
# that are made against it. The nth gets 1 / (n (n + 1)) of it.
CHANCE_OF_A_FLUKE = 0.1
CHANCE_OF_FALSE_HARM = 0.05
SHARE_FOR_ACCURACY = (
    0.05  # of that chance. A few confident errors can hide a large gain in log loss.
)


@dataclass(frozen=True)
class Trial:
    """One model's answers to some cases. A row of NaN is a note left for manual triage."""

    probabilities: NDArray[np.float64]
    labels: NDArray[np.int64]
    scale: Scale

    @classmethod
    def of(cls, model: Classifier, cases: Sequence[Case], scale: Scale) -> Trial:
        """On the candidate's `scale`, whose classes the live model may not all have."""
        answers = model.predict([case.note for case in cases]).probabilities
        probabilities = np.zeros((len(cases), len(scale.classes)))
        for name, column in zip(model.manifest.scale.classes, answers.T, strict=True):
            if (index := scale.index_of(name)) is not None:
                probabilities[:, index] = column
        probabilities[np.isnan(answers[:, 0])] = np.nan
        return cls(probabilities, np.array([scale.index_of(c.label) for c in cases], int), scale)

    @property
    def answered(self) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.probabilities).any(axis=1))

    def only(self, chosen: NDArray[np.bool_]) -> Trial:
        return Trial(self.probabilities[chosen], self.labels[chosen], self.scale)

    @property
    def rows(self) -> NDArray[np.float64]:
        """No answer counts as a blind guess."""
        return np.where(self.answered[:, None], self.probabilities, 1 / len(self.scale.classes))

    @property
    def losses(self) -> NDArray[np.float64]:
        return log_losses(self.rows, self.labels)

    @property
    def wrong(self) -> NDArray[np.float64]:
        """No answer counts as wrong, so that a candidate gains nothing by refusing hard cases."""
        mistaken = self.probabilities.argmax(axis=1) != self.labels
        return np.asarray(mistaken | ~self.answered, float)

    @property
    def under_triaged(self) -> NDArray[np.float64]:
        levels = levels_under(self.scale, self.probabilities.argmax(axis=1), self.labels)
        return np.asarray((levels > 0) & self.answered, float)

    @property
    def scores(self) -> Scores:
        metrics = measure(self.probabilities, self.labels, self.scale)
        return Scores(
            accuracy=metrics.accuracy or 0.0,
            log_loss=metrics.log_loss or 0.0,
            under_triage=metrics.under_triage_rate,
        )


class GateTrials(NamedTuple):
    """On day one there is no live model. `affected` are the cases on the candidate's pathways."""

    candidate: Trial
    live: Trial | None
    affected: NDArray[np.bool_]

    def part(self, chosen: NDArray[np.bool_]) -> GateTrials:
        live = self.live.only(chosen) if self.live else None
        return GateTrials(self.candidate.only(chosen), live, self.affected[chosen])

    def evidence(self, compared_with: str | None) -> GateEvidence:
        affected = self.part(self.affected)._replace(affected=np.zeros(self.affected.sum(), bool))
        return GateEvidence(
            compared_with=compared_with,
            cases=len(self.affected),
            candidate=self.candidate.scores,
            live=self.live.scores if self.live else None,
            affected=affected.evidence(compared_with) if self.affected.any() else None,
        )


def compare_with_live(
    candidate: Classifier, live: Classifier | None, cases: Sequence[Case]
) -> tuple[GateEvidence, GateTrials]:
    """On the cases whose label the candidate knows, in the live model's order of urgency."""
    scale = candidate.manifest.scale
    # Or a candidate with its classes the wrong way round would turn under-triage upside down.
    with suppress(InputError):
        if live and live.manifest.scale.urgency:
            scale = Scale.of(scale.classes, live.manifest.scale.urgency)
    cases = [case for case in cases if scale.index_of(case.label) is not None]
    new, old = Trial.of(candidate, cases, scale), Trial.of(live, cases, scale) if live else None
    affected = pathway_numbers(candidate.manifest.pathways, [case.note for case in cases]) >= 0
    # A note that neither model answers says nothing about either.
    both = GateTrials(new, old, affected).part(new.answered | old.answered if old else new.answered)
    return both.evidence(live.manifest.version if live else None), both


def refusal(comparison: GateTrials, usual: float, earlier_tries: int) -> str | None:
    """Why the candidate may not go live. `usual` is the under-triage rate before the onset."""
    candidate, live, affected = comparison
    if not has_skill(candidate.rows, candidate.labels):
        return "it is not clearly better than guessing from how common each label is"
    if live is None:
        return None
    chance = CHANCE_OF_A_FLUKE / ((earlier_tries + 1) * (earlier_tries + 2))
    gains, errors = live.losses - candidate.losses, candidate.wrong - live.wrong
    is_right_more = gains.sum() > 0 and _is_mostly_negative(errors, SHARE_FOR_ACCURACY * chance)
    chance *= 1 - SHARE_FOR_ACCURACY
    # A few cases are too few for a t-test. Their gains add up to a likelihood ratio, which is not.
    gains_there = gains[affected].sum() >= -math.log(chance / 2)
    gains_overall = _is_positive(gains, chance / (2 if affected.any() else 1))
    if not (is_right_more or gains_there or gains_overall):
        return "its probabilities are not clearly better than the live model's"
    if affected.any() and gains[affected].sum() <= math.log(CHANCE_OF_FALSE_HARM):
        return "it is clearly worse than the live model on the referrals that the change touches"
    if affected.any() and _is_positive(-gains[~affected], CHANCE_OF_FALSE_HARM):
        return "it is clearly worse than the live model on the other referrals"
    if any(_is_positive(each, CHANCE_OF_FALSE_HARM) for each in (errors, errors[~affected])):
        return "it is clearly wrong more often than the live model"
    # After a change downwards the stale model over-triages everyone, and so would always win.
    # The standard that it kept before the change is therefore good enough too.
    standards = live.under_triaged, usual
    if all(_is_positive(candidate.under_triaged - s, CHANCE_OF_FALSE_HARM) for s in standards):
        return "it under-triages more than the live model does now, and did before the change"
    return None


def usual_under_triage(model: Classifier, before_onset: Sequence[Case]) -> float:
    """The rate at which `model` under-triaged before the change, or else when it was trained."""
    scale = model.manifest.scale
    cases = [case for case in before_onset if scale.index_of(case.label) is not None]
    trial = Trial.of(model, cases, scale)
    if trial.answered.sum() < MIN_GATE_CASES:
        return model.manifest.metrics.under_triage_rate or 0.0
    return float(trial.under_triaged[trial.answered].mean())


def _is_positive(differences: NDArray[np.float64], chance: float) -> bool:
    """A one-sided t-test."""
    from scipy.stats import ttest_1samp  # slow to import, and most replays never get here

    # SciPy warns about differences that are all the same, and has no answer if they are 0.
    if np.allclose(differences, differences[:1], rtol=1e-12, atol=0):
        return len(differences) > 1 and bool(differences[0] > 0)
    return bool(ttest_1samp(differences, 0, alternative="greater").pvalue < chance)


def _is_mostly_negative(differences: NDArray[np.float64], chance: float) -> bool:
    """A one-sided sign test."""
    from scipy.stats import binom

    return bool(binom.cdf((differences > 0).sum(), (differences != 0).sum(), 0.5) < chance)
