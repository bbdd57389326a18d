"""The default model as served, against the full-depth fp32 NN3 and against TF-IDF."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.harness import report
from benchmarks.harness.commands import triagewatch, write_cases
from benchmarks.inputs import data
from benchmarks.peers.classifiers import TfIdf, fp32_trunk
from classifier.cases import Case, Note
from classifier.evaluation.metrics import Metrics, measure
from classifier.serving.classifier import Classifier
from classifier.training.config import Method, TrainingConfig
from classifier.training.dataset import Dataset
from classifier.training.examples import Examples
from classifier.training.fine_tuning import Tuner
from classifier.training.splitting import Splitter, units_of
from classifier.training.train import train
from classifier.training.trainer import torch_settings

SEEDS = range(3)
NEISS_TRAINING, NEISS_TEST = slice(0, 2000), slice(20_000, 22_000)
# NN3's validation loss is lowest within a few epochs, so the paper's patience only adds hours.
NN3 = Method.of("nn3", patience=3)
RECIPE = TrainingConfig(data.BERT, threads=1)


def quiet(*_: object) -> None:
    pass


def ours(
    training: Sequence[Case], test: Sequence[Case], config: TrainingConfig
) -> tuple[Metrics, int]:
    """The metrics on `test`, and the depth."""
    with TemporaryDirectory() as folder:
        manifest = train(training, Path(folder) / "model", config)
        answers = Classifier.load(Path(folder) / "model", 1).predict([case.note for case in test])
    labels = [manifest.scale.index_of(case.label) for case in test]
    return measure(answers.probabilities, labels, manifest.scale), manifest.depth


def nn3_accuracies(
    training: Sequence[Case], test: Sequence[Case], seeds: Sequence[int]
) -> list[float]:
    dataset = Dataset.prepare([*training, *test], replace(RECIPE, depth=12), quiet)
    tested = list(range(len(training), len(dataset.cases)))
    assert len(tested) == len(test)
    units = units_of([case.note.text for case in training])
    labels, accuracies = torch.tensor(dataset.labels), []
    with torch_settings(0, threads=1):
        cache = fp32_trunk(data.BERT, dataset, layers=10)
    for seed in seeds:
        split = Splitter(units, dataset.labels, seed, as_in_paper=True).at_random(test=False)
        classes, split = len(dataset.scale.classes), replace(split, test=tested)
        examples = Examples(dataset.readings, torch.tensor(dataset.rows), labels, classes, split)
        with torch_settings(seed, threads=1):
            best = Tuner(dataset.encoder, cache, examples, NN3).fine_tune(quiet)
        accuracies.append(float((best.test_scores.argmax(dim=1) == labels[tested]).float().mean()))
    return accuracies


def against_nn3(name: str, splits: Sequence[tuple[Sequence[Case], Sequence[Case]]]) -> None:
    """The seeds share one split, or each has its own."""
    runs, theirs, baseline = [], [], []
    for number, (training, test) in enumerate(splits):
        seeds = SEEDS[number :: len(splits)]
        runs += [ours(training, test, replace(RECIPE, seed=seed)) for seed in seeds]
        theirs += nn3_accuracies(training, test, seeds)
        baseline.append(TfIdf(training).right(test).mean())
    accuracies, words = [metrics.accuracy for metrics, _ in runs], mean(baseline)
    worst_error = max(metrics.calibration_error for metrics, _ in runs)
    rows = [
        (
            f"ours, depth {[depth for _, depth in runs]}",
            f"{mean(accuracies):.3f}",
            np.round(accuracies, 3),
        ),
        ("NN3, fp32, depth 12", f"{mean(theirs):.3f}", np.round(theirs, 3)),
        ("TF-IDF", f"{words:.3f}", ""),
    ]
    report.table(
        f"{name}: {len(training)} to train, {len(test)} to test",
        ("model", "accuracy", "seeds"),
        rows,
    )
    lead = 100 * (mean(accuracies) - mean(theirs))
    report.target(f"{name}, at most 1 point below NN3", f"{lead:+.1f}", lead >= -1)
    errors = np.round([metrics.calibration_error for metrics, _ in runs], 3)
    report.target(f"{name}, calibration error at most 0.05", str(errors), worst_error <= 0.05)
    if name == "priority":
        lead = 100 * (mean(accuracies) - words)
        report.target("priority, above TF-IDF", f"{lead:+.1f}", lead > 0)


def folds_of(
    cases: Sequence[Case], keys: Sequence[object], count: int
) -> list[tuple[list[Case], list[Case]]]:
    _, labels = np.unique([case.label for case in cases], return_inverse=True)
    return [
        (
            [cases[n] for n in sorted(fold.training + fold.calibration)],
            [cases[n] for n in fold.test],
        )
        for fold in Splitter(units_of(keys), labels, seed=0).in_folds(count)
    ]


def ktas_with_features(cases: Sequence[Case]) -> None:
    config = replace(RECIPE, features=data.KTAS_FEATURES, hold_out=None)
    folds = folds_of(cases, [(case.note.text, str(case.note.attributes)) for case in cases], 5)
    runs = [ours(*fold, config) for fold in folds]
    matrix = np.sum([metrics.confusion_matrix for metrics, _ in runs], axis=0)
    right = np.concatenate([TfIdf(a, data.KTAS_FEATURES).right(b) for a, b in folds])
    level_1 = np.array([case.label == "1" for _, test in folds for case in test])
    accuracy = matrix.trace() / matrix.sum()
    rows = [
        (
            f"ours, depth {[depth for _, depth in runs]}",
            f"{accuracy:.3f}",
            f"{matrix[0, 0] / matrix[0].sum():.2f}",
        ),
        ("TF-IDF", f"{right.mean():.3f}", f"{right[level_1].mean():.2f}"),
    ]
    report.table("KTAS with features, 5 folds", ("model", "accuracy", "recall of level 1"), rows)
    lead = 100 * (accuracy - right.mean())
    report.target("KTAS with features, no lower than TF-IDF", f"{lead:+.1f}", lead >= 0)


def long_notes(cases: Sequence[Case]) -> None:
    """Is it worth reading past a note's opening?"""
    rows = []
    for name, words in (
        ("the first 70 words (one window)", 70),
        ("the first 300 words (about 512 tokens)", 300),
        ("ours: up to 8 windows", None),
    ):
        cut = [replace(c, note=Note(" ".join(c.note.text.split()[:words]))) for c in cases]
        with TemporaryDirectory() as folder:
            config = TrainingConfig(data.MINILM, depth=4, folds=5, threads=1)
            metrics = train(cut, Path(folder) / "model", config).metrics
        rows.append((name, f"{metrics.accuracy:.3f}", f"{metrics.log_loss:.3f}"))
    title = f"MTSamples, {len(cases)} notes, MiniLM at depth 4, 5 folds"
    report.table(title, ("what is read", "accuracy", "log loss"), rows)


def papers_grid(cases: Sequence[Case]) -> None:
    grid = "--optimiser adam,sgd --learning-rate 0.0001,0.005 --dropout 0.15 --seeds 3"
    brief = f"--encoder {data.MINILM} --depth 6 --epochs 12 --patience 3"
    with TemporaryDirectory() as folder:
        file, journal = write_cases(cases, Path(folder) / "notes.csv"), Path(folder) / "journal"
        print(triagewatch("sweep", file, "--journal", journal, *f"{grid} {brief}".split()).output)


if __name__ == "__main__":
    folder, parts = data.arguments(
        __doc__, ["priority", "kinetic", "ktas", "features", "long", "grid"]
    )
    for part in parts:
        if part in ("priority", "kinetic"):
            notes = data.neiss(folder, part)
            against_nn3(part, [(notes[NEISS_TRAINING], notes[NEISS_TEST])])
        elif part == "ktas":
            notes = data.ktas(folder)
            against_nn3(part, folds_of(notes, [case.note.text for case in notes], len(SEEDS)))
        elif part == "features":
            ktas_with_features(data.ktas(folder))
        elif part == "grid":
            papers_grid(data.neiss(folder, "kinetic")[:1000])
        else:
            long_notes(data.mtsamples(folder))
