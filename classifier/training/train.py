"""Cases in, a calibrated model folder out."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy

from classifier.cases import Case, Progress
from classifier.evaluation.metrics import Metrics, measure
from classifier.evaluation.operating_point import OperatingPoint
from classifier.manifest import Manifest, TrainingRecord
from classifier.model_folder import GRAPH, TOKENIZER, WEIGHTS, drafting, seal
from classifier.training.config import Recipe
from classifier.training.dataset import Material
from classifier.training.leakage import SEEN, digests_of
from classifier.training.splitting import Split
from classifier.training.trainer import Fitted, Workshop
from schemas import InputError


def train(
    cases: Sequence[Case], out: Path, recipe: Recipe, progress: Progress | None = None
) -> Manifest:
    """Fine-tune, calibrate and write a model. `out` appears whole or not at all."""
    progress = progress or (lambda *_: None)
    with drafting(out) as draft:
        material = Material.prepare(cases, recipe, progress)
        split, folds = _splits(material)
        layers = material.encoder.architecture.depth
        material = material.at_its_depth(split, progress)
        with Workshop(material, progress) as workshop:
            report = _Report(material)
            for done, fold in enumerate(folds):
                progress("Cross-validating", done, len(folds))
                report.add(workshop.fit(fold), fold)
                progress("Cross-validating", done + 1, len(folds))
            fitted = workshop.fit(split)
        if not folds:
            report.add(fitted, split)
        _write(draft, material, fitted, split)

        measured_on: Literal["test", "latest", "cross-validation", "calibration"] = "calibration"
        if folds or split.test:
            by_time = recipe.hold_out == "latest"
            measured_on = "cross-validation" if folds else "latest" if by_time else "test"
        manifest = Manifest(
            parent=material.parent.version if material.parent else None,
            encoder=material.encoder.name,
            scale=material.scale,
            architecture=material.encoder.architecture,
            text=material.encoder.reader.settings,
            feature_encodings=material.features,
            calibration=fitted.calibration,
            calibration_cases=len(split.calibration),
            operating_point=_operating_point(material, fitted, split),
            training=TrainingRecord(
                method=recipe.method,
                seed=recipe.seed,
                cases=len(split.training),
                unreadable_cases=len(cases) - len(material.cases),
                epochs=fitted.epochs,
                depth_chosen_from=None if recipe.depth or recipe.parent else layers,
            ),
            metrics=report.metrics(),
            measured_on=measured_on,
        )
        return seal(draft, manifest)


class _Report:
    """Gathers models' answers on the cases that each of them left out."""

    def __init__(self, material: Material) -> None:
        self._material = material
        self._cases: list[int] = []
        self._rows: list[list[float]] = []
        self._suggested: list[int] = []

    def add(self, fitted: Fitted, split: Split) -> None:
        rows = fitted.on_test if split.test else fitted.on_calibration
        self._cases += split.test or split.calibration
        self._rows += rows.tolist()
        if rule := _operating_point(self._material, fitted, split):
            self._suggested += rule.suggest(rows, self._material.scale).tolist()

    def metrics(self) -> Metrics:
        labels = self._material.labels[self._cases]
        return measure(self._rows, labels, self._material.scale, self._suggested or None)


def _splits(material: Material) -> tuple[Split, list[Split]]:
    """The model's own split, and those for cross-validation."""
    recipe = material.recipe
    splitter = material.splitter(recipe.seed, as_in_paper=recipe.method.network is not None)
    if recipe.folds:
        return splitter.at_random(test=False), splitter.in_folds(recipe.folds)
    if recipe.hold_out == "latest":
        times = [case.received_at for case in material.cases if case.received_at is not None]
        if len(times) < len(material.cases):
            raise InputError("--hold-out latest needs each case's time; see --received-at")
        return splitter.by_time(times), []
    return splitter.at_random(test=recipe.hold_out is not None), []


def _operating_point(material: Material, fitted: Fitted, split: Split) -> OperatingPoint | None:
    if (limit := material.max_under_triage) is None:
        return None
    labels = material.labels[split.calibration]
    return OperatingPoint.fit(fitted.on_calibration, labels, material.scale, limit)


def _write(draft: Path, material: Material, fitted: Fitted, split: Split) -> None:
    material.encoder.reader.save(draft / TOKENIZER)
    # It writes an array's memory as it lies, and for its owner alone.
    contiguous = {name: np.ascontiguousarray(array) for name, array in fitted.weights.items()}
    seen = np.union1d(
        material.seen_by_parent, digests_of(material.cases[n] for n in split.training)
    )
    safetensors.numpy.save_file({**contiguous, SEEN: seen}, draft / WEIGHTS)
    shutil.copymode(draft / TOKENIZER, draft / WEIGHTS)
    (draft / GRAPH).write_bytes(fitted.graph)
