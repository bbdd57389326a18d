"""Trains, predicts and evaluates on a user's file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from classifier.cases import Note, Progress
from classifier.folder import Manifest, read_manifest
from classifier.metrics import Metrics, measure
from classifier.recipe import Recipe
from classifier.serving import Classifier
from schemas import InputError, Scale
from triagewatch.columns import Columns
from triagewatch.notes import added_columns, cases_in, notes_in
from triagewatch.tables import Table, open_csv, read_batches, read_table

BATCH_ROWS = 256  # a second or two of short notes, so the bar moves and results start early


@dataclass
class Tally:
    """The rows that did not go through as they were."""

    unlabelled: int = 0
    cut: int = 0
    refusals: Counter[str] = field(default_factory=Counter)


@dataclass
class FileJob:
    file: Path
    columns: Columns
    progress: Progress
    tally: Tally = field(default_factory=Tally)

    def train(self, out: Path, recipe: Recipe) -> Manifest:
        inherited = read_manifest(recipe.parent).features if recipe.parent else ()
        features = (*inherited, *recipe.features)
        table = read_table(self.file)
        cases = cases_in(table, self.columns, features)
        inputs = map(table.column, (*(self.columns.text or ["text"]), *features))
        if table.column(self.columns.label) in inputs:
            raise InputError("the label's column cannot also be the text or a feature")
        self.tally.unlabelled = len(table) - len(cases)

        from classifier.training import train  # loads torch, so a bad file is reported first

        return train(cases, out, recipe, self.progress)

    def predict(self, model: Classifier, out: Path | None) -> None:
        manifest = model.manifest
        with open_csv(out, source=self.file) as writer:
            for table in self._batches("Predicting"):
                rows = self._answer(model, notes_in(table, self.columns, manifest.features))
                versions = [manifest.version] * len(rows)
                writer.write(table, added_columns(rows, manifest.scale.classes, versions))

    def evaluate(self, model: Classifier, scale: Scale) -> Metrics:
        """`scale` is the model's, perhaps with another order of urgency."""
        rows, labels = [], []
        for table in self._batches("Evaluating"):
            cases = cases_in(table, self.columns, model.manifest.features, scale)
            self.tally.unlabelled += len(table) - len(cases)
            rows.append(self._answer(model, [case.note for case in cases]))
            labels += [scale.index_of(case.label) for case in cases]
        metrics = measure(np.concatenate(rows), np.array(labels, dtype=np.int64), scale)
        if not metrics.cases:
            raise InputError(f"{self.file} has no row with both a text and a label")
        return metrics

    def _batches(self, stage: str) -> Iterator[Table]:
        done = 0
        self.progress(stage, done, None)
        for table in read_batches(self.file, BATCH_ROWS):
            yield table
            done += len(table)
            self.progress(stage, done, None)

    def _answer(self, model: Classifier, notes: Sequence[Note]) -> NDArray[np.float64]:
        answers = model.predict(notes)
        self.tally.cut += int(answers.cut.sum())
        self.tally.refusals.update(filter(None, answers.refusals))
        return answers.probabilities
