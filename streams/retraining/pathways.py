"""Finds the referrals that a change touches, among the cases that a candidate may learn from."""

from collections.abc import Sequence

import numpy as np

from classifier.calibration.pathway import Pathway, groups_of, terms_of
from classifier.cases import Case
from classifier.serving.classifier import Classifier
from detectors.cohorts.affected import Stretch
from detectors.cohorts.memberships import Memberships
from detectors.overrides import override_table
from schemas.terms import MIN_REFERRALS_A_TERM
from streams.retraining.gate import Trial

MAX_NEW_PATHWAYS = 3  # a candidate


def find_pathways(
    live: Classifier, cases: Sequence[Case], subgroups: Sequence[str]
) -> list[Pathway]:
    """None if the change is everyone's. They have yet to be fitted."""
    scale = live.manifest.scale
    cases = [case for case in cases if scale.index_of(case.label) is not None]
    trial = Trial.of(live, cases, scale)
    notes = [case.note for case, answered in zip(cases, trial.answered, strict=True) if answered]
    trial, own_groups = trial.only(trial.answered), [groups_of(note, subgroups) for note in notes]
    names = sorted(set().union(*own_groups))
    numbers = {name: number for number, name in enumerate(names, 1)}
    groups = Memberships.of([[numbers[name] for name in own] for own in own_groups])
    terms = Memberships.of(list(map(terms_of, notes)))
    table = override_table(len(scale.classes), scale.ranks)
    outcomes = trial.probabilities.argmax(axis=1), trial.labels, [trial.probabilities]

    found, rest = list[Pathway](), np.ones(len(notes), bool)
    while len(found) < MAX_NEW_PATHWAYS and rest.any():
        stretch = Stretch(table, *outcomes, rest, groups, terms, MIN_REFERRALS_A_TERM)
        if (cohort := stretch.explain().cohort).is_everyone:
            break
        found.append(Pathway(cohort.terms, tuple(names[number - 1] for number in cohort.groups)))
        rest = rest & ~cohort.among(groups, terms)
    return found
