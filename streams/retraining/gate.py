"""Compares a candidate with the live model, case by case, on cases that neither has seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from classifier.cases import Case
from classifier.metrics import log_losses, measure
from classifier.serving import Classifier
from schemas import Scale
from schemas.events import GateEvidence, Scores
from streams.retraining.schedule import MIN_GATE_CASES

# Standard errors by which a difference must stand out: one chance in forty of a fluke.
CLEARLY = 1.96


@dataclass(frozen=True)
class Trial:
    """One model's answers to some cases."""

    probabilities: NDArray[np.float64]
    labels: NDArray[np.int64]
    scale: Scale

    @classmethod
    def of(cls, model: Classifier, cases: Sequence[Case], scale: Scale) -> "Trial":
        """On the candidate's `scale`, which may have classes that the live model lacks."""
        answers = model.predict([case.note for case in cases]).probabilities
        probabilities = np.zeros((len(cases), len(scale.classes)))
        columns = [scale.classes.index(name) for name in model.manifest.scale.classes]
        # A note that a model cannot answer counts as a blind guess.
        probabilities[:, columns] = np.nan_to_num(answers, nan=1 / len(columns))
        return cls(probabilities, np.array([scale.index_of(c.label) for c in cases], int), scale)

    @property
    def losses(self) -> NDArray[np.float64]:
        return log_losses(self.probabilities, self.labels)

    @property
    def under_triaged(self) -> NDArray[np.float64]:
        ranks = np.array(self.scale.ranks or [0] * len(self.scale.classes))
        return np.asarray(ranks[self.labels] < ranks[self.probabilities.argmax(axis=1)], float)

    @property
    def scores(self) -> Scores:
        metrics = measure(self.probabilities, self.labels, self.scale)
        return Scores(
            accuracy=metrics.accuracy or 0.0,
            log_loss=metrics.log_loss or 0.0,
            under_triage=metrics.under_triage_rate,
        )


def judge_candidate(
    candidate: Classifier, live: Classifier, cases: Sequence[Case], usual: float
) -> GateEvidence:
    scale = candidate.manifest.scale
    new, old = Trial.of(candidate, cases, scale), Trial.of(live, cases, scale)
    return GateEvidence(
        compared_with=live.manifest.version,
        cases=len(cases),
        candidate=new.scores,
        live=old.scores,
        refusal=refusal(new, old, usual),
    )


def refusal(candidate: Trial, live: Trial, usual: float) -> str | None:
    """Why the candidate may not go live. `usual` is the under-triage rate before the onset."""
    if not _clearly_positive(live.losses - candidate.losses):
        return "its probabilities are not clearly better than the live model's"
    if candidate.scores.accuracy < live.scores.accuracy:
        return "it is right less often than the live model"
    # After a change downwards the stale model over-triages everyone, and so would always win.
    # The standard that it kept before the change is therefore good enough too.
    under = candidate.under_triaged
    if _clearly_positive(under - live.under_triaged) and _clearly_positive(under - usual):
        return "it under-triages more than the live model does now, or did before the change"
    return None


def _clearly_positive(differences: NDArray[np.float64]) -> bool:
    return bool(differences.mean() > CLEARLY * differences.std(ddof=1) / len(differences) ** 0.5)


def usual_under_triage(model: Classifier, before_onset: Sequence[Case]) -> float:
    """The rate at which `model` under-triaged before the change, or else when it was trained."""
    scale = model.manifest.scale
    cases = [case for case in before_onset if scale.index_of(case.label) is not None]
    if len(cases) < MIN_GATE_CASES:
        return model.manifest.metrics.under_triage_rate or 0.0
    return float(Trial.of(model, cases, scale).under_triaged.mean())
