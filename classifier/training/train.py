"""Cases in, a calibrated model folder out."""

import shutil
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy

from classifier.calibration.pathway import Pathway, pathway_numbers, refit_pathways, with_new
from classifier.cases import Case, Progress
from classifier.evaluation.metrics import Metrics, measure
from classifier.evaluation.operating_point import OperatingPoint
from classifier.manifest import Manifest, TrainingRecord
from classifier.model_folder import GRAPH, TOKENIZER, WEIGHTS, drafting, read_manifest, seal
from classifier.serving.classifier import Classifier
from classifier.serving.onnx_runtime import Engine
from classifier.training.config import TrainingConfig
from classifier.training.dataset import Dataset
from classifier.training.leakage import SEEN
from classifier.training.splitting import Split
from classifier.training.trainer import Fitted, Trainer
from schemas import InputError


def train(
    cases: Sequence[Case], out: Path, config: TrainingConfig, progress: Progress | None = None
) -> Manifest:
    """Fine-tune, calibrate and write a model. `out` appears whole or not at all."""
    progress = progress or (lambda *_: None)
    inherited = read_manifest(config.parent).pathways if config.parent else ()
    pathways = with_new(config.new_pathways, inherited)
    # The network does not see their cases, or it would learn half of what they then add again.
    is_covered = pathway_numbers(pathways, [case.note for case in cases]) >= 0
    covered, cases = list(compress(cases, is_covered)), list(compress(cases, ~is_covered))
    with drafting(out) as draft:
        dataset = Dataset.prepare(cases, config, progress)
        split, folds = _splits(dataset)
        layers = dataset.encoder.architecture.depth
        dataset = dataset.at_its_depth(split, progress)
        with Trainer(dataset, progress) as trainer:
            report = _Report(dataset)
            for done, fold in enumerate(folds):
                progress("Cross-validating", done, len(folds))
                report.add(trainer.fit(fold), fold)
                progress("Cross-validating", done + 1, len(folds))
            fitted = trainer.fit(split)
        if not folds:
            report.add(fitted, split)
        _write(draft, dataset, fitted)

        measured_on: Literal["test", "latest", "cross-validation", "calibration"] = "calibration"
        if folds or split.test:
            by_time = config.hold_out == "latest"
            measured_on = "cross-validation" if folds else "latest" if by_time else "test"
        manifest = Manifest(
            parent=dataset.parent.version if dataset.parent else None,
            encoder=dataset.encoder.name,
            scale=dataset.scale,
            architecture=dataset.encoder.architecture,
            text=dataset.encoder.reader.settings,
            feature_encodings=dataset.features,
            calibration=fitted.calibration,
            calibration_cases=len(split.calibration),
            operating_point=_operating_point(dataset, fitted, split),
            familiarity=fitted.familiarity.rules,
            training=TrainingRecord(
                method=config.method,
                seed=config.seed,
                cases=len(split.training),
                unreadable_cases=len(cases) - len(dataset.cases),
                refused_cases=report.refused,
                epochs=fitted.epochs,
                depth_chosen_from=None if config.depth or config.parent else layers,
            ),
            metrics=report.metrics(),
            measured_on=measured_on,
        )
        if pathways:
            engine = Engine(fitted.graph, config.threads)
            model = Classifier(manifest, dataset.encoder.reader, engine)
            manifest = manifest.model_copy(update={"pathways": _refitted(pathways, covered, model)})
        return seal(draft, manifest)


def _refitted(
    pathways: Sequence[Pathway], cases: Sequence[Case], model: Classifier
) -> tuple[Pathway, ...]:
    scale = model.manifest.scale
    cases = [case for case in cases if scale.index_of(case.label) is not None]
    notes, labels = [c.note for c in cases], np.array([scale.index_of(c.label) for c in cases], int)
    return refit_pathways(pathways, notes, model.predict(notes).probabilities, labels, scale)


class _Report:
    """Gathers models' answers on the cases that each of them left out."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._cases: list[int] = []
        self._rows: list[list[float]] = []
        self._suggested: list[int] = []
        self.refused = 0

    def add(self, fitted: Fitted, split: Split) -> None:
        answered = np.logical_not(fitted.refused)
        self.refused += sum(fitted.refused)
        rows = (fitted.on_test if split.test else fitted.on_calibration)[answered]
        self._cases += compress(split.test or split.calibration, answered)
        self._rows += rows.tolist()
        if rule := _operating_point(self._dataset, fitted, split):
            self._suggested += rule.suggest(rows, self._dataset.scale).tolist()

    def metrics(self) -> Metrics:
        labels = self._dataset.labels[self._cases]
        return measure(self._rows, labels, self._dataset.scale, self._suggested or None)


def _splits(dataset: Dataset) -> tuple[Split, list[Split]]:
    """The model's own split, and those for cross-validation."""
    config = dataset.config
    splitter = dataset.splitter(config.seed, as_in_paper=config.method.network is not None)
    if config.folds:
        return splitter.at_random(test=False), splitter.in_folds(config.folds)
    if config.hold_out == "latest":
        times = [case.received_at for case in dataset.cases if case.received_at is not None]
        if len(times) < len(dataset.cases):
            raise InputError("--hold-out latest needs each case's time; see --received-at")
        return splitter.by_time(times), []
    return splitter.at_random(test=config.hold_out is not None), []


def _operating_point(dataset: Dataset, fitted: Fitted, split: Split) -> OperatingPoint | None:
    if not (limit := dataset.config.max_under_triage):
        return None
    labels = dataset.labels[split.calibration]
    return OperatingPoint.fit(fitted.on_calibration, labels, dataset.scale, limit)


def _write(draft: Path, dataset: Dataset, fitted: Fitted) -> None:
    dataset.encoder.reader.save(draft / TOKENIZER)
    # It writes an array's memory as it lies, and for its owner alone.
    arrays = {**fitted.weights, **fitted.familiarity.arrays(), SEEN: fitted.familiarity.seen}
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    safetensors.numpy.save_file(contiguous, draft / WEIGHTS)
    shutil.copymode(draft / TOKENIZER, draft / WEIGHTS)
    (draft / GRAPH).write_bytes(fitted.graph)
