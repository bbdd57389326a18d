"""The cheap fix: the same network, with its probabilities bent to fit new labels."""

import shutil
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from classifier.calibration.correction import TRUST_AFTER_A_CHANGE, Correction
from classifier.calibration.pathway import (
    Pathway,
    follow_pathways,
    pathway_numbers,
    refit_pathways,
    with_new,
)
from classifier.cases import Case
from classifier.evaluation.metrics import measure
from classifier.evaluation.operating_point import OperatingPoint
from classifier.manifest import FORMAT_VERSION, Manifest
from classifier.model_folder import drafting, model_files, seal
from classifier.serving.classifier import Classifier
from schemas import InputError


def recalibrate(
    cases: Sequence[Case],
    parent: Path,
    out: Path,
    threads: int | None = None,
    new_pathways: Sequence[Pathway] = (),
) -> Manifest:
    """With `new_pathways`, only pathways are fitted, and answers off them stay as they are.

    Cases whose label the parent lacks are left out: a new class takes fine-tuning. So do new
    words: the network reads what it read before, and refuses the same notes.
    """
    model = Classifier.load(parent, threads)
    before = model.manifest
    scale, rule = before.scale, before.operating_point
    # They are replaced, not stacked.
    model.manifest = before.model_copy(update={"correction": None, "pathways": ()})
    cases = [case for case in cases if scale.index_of(case.label) is not None]
    rows = model.predict([case.note for case in cases]).probabilities
    answered = ~np.isnan(rows[:, 0])
    rows, labels = rows[answered], np.array([scale.index_of(c.label) for c in cases], int)[answered]
    notes = [case.note for case in compress(cases, answered)]
    pathways = with_new(new_pathways, before.pathways)
    rest = pathway_numbers(pathways, notes) < 0
    if not (answered if new_pathways else rest).any():
        raise InputError("no case has both one of the model's labels and a text that it can read")
    changes: dict[str, object] = {"format_version": FORMAT_VERSION, "parent": before.version}
    correction = before.correction
    if not new_pathways:
        correction = Correction.fit(rows[rest], labels[rest], TRUST_AFTER_A_CHANGE)
    rows = correction.apply(rows) if correction else rows
    pathways = refit_pathways(pathways, notes, rows, labels, scale)
    rows = follow_pathways(pathways, notes, rows)
    if not new_pathways:
        rule = rule and OperatingPoint.fit(rows, labels, scale, rule.max_under_triage)
        changes |= {"calibration_cases": len(rows), "operating_point": rule}
    changes |= {
        "correction": correction,
        "pathways": pathways,
        "metrics": measure(rows, labels, scale, rule.suggest(rows, scale) if rule else None),
        "measured_on": "calibration",
    }
    with drafting(out) as draft:
        for file in model_files(parent):
            shutil.copyfile(file, draft / file.name)
        return seal(draft, before.model_copy(update=changes))
