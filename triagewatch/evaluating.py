"""Measures a model on a user's file: overall, by subgroup, and beside another column."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classifier.evaluation import Comparison, compare, intervals_of
from classifier.metrics import Metrics, measure
from classifier.overlap import digest, share_found
from classifier.serving import Classifier
from schemas import InputError, Scale
from schemas.groups import group_of
from triagewatch.classifying import FileJob
from triagewatch.columns import refuse_rows
from triagewatch.notes import cases_in
from triagewatch.tables import Table

MAX_GROUPS = 200  # more is a column of ids or notes, which must not be printed
MISSING = "(missing)"
# Short notes recur by chance, so a smaller share of the training cases proves nothing.
SHARE_THAT_IS_THE_TRAINING_FILE = 0.5


@dataclass(frozen=True)
class Evaluation:
    metrics: Metrics
    subgroups: dict[str, dict[str, Metrics]]  # by column, then by value
    comparison: Comparison | None
    is_training_file: bool

    def as_json(self) -> dict[str, Any]:
        def with_intervals(metrics: Metrics) -> dict[str, Any]:
            return asdict(metrics) | {"intervals": intervals_of(metrics)}

        return with_intervals(self.metrics) | {
            "by": {
                column: {value: with_intervals(metrics) for value, metrics in groups.items()}
                for column, groups in self.subgroups.items()
            },
            "comparison": self.comparison and asdict(self.comparison),
            "is_training_file": self.is_training_file,
        }


def evaluate_file(
    job: FileJob, model: Classifier, scale: Scale, by: Sequence[str], other: str | None
) -> Evaluation:
    """`scale` is the model's, perhaps with another order of urgency."""
    manifest, answers = model.manifest, []
    digests: list[int] = []
    indices: list[int | None] = []
    others: list[int] = []
    groups: dict[str, list[str]] = {column: [] for column in by}
    for table in job.batches("Evaluating"):
        cases = cases_in(table, job.columns, manifest.features, scale)
        labelled = table.cells(job.columns.label).is_not_null()
        job.tally.unlabelled += len(table) - len(cases)
        for column, values in groups.items():
            values += [group_of(column, v) or MISSING for v in table.cells(column).filter(labelled)]
        if other:
            others += _choices(table, other, scale)[labelled.to_numpy()].tolist()
        answers.append(job.answer(model, [case.note for case in cases]))
        indices += [scale.index_of(case.label) for case in cases]
        digests += map(digest, cases)

    rows, labels = np.concatenate(answers), np.array(indices, dtype=np.int64)

    def measured(chosen: NDArray[np.bool_] | slice) -> Metrics:
        return measure(rows[chosen], labels[chosen], scale, manifest.suggestions(rows[chosen]))

    if not (overall := measured(slice(None))).cases:
        raise InputError(f"{job.file} has no row with both a text and a label")
    return Evaluation(
        overall,
        {
            column: {name: measured(members) for name, members in _members(column, values).items()}
            for column, values in groups.items()
        },
        compare(rows, np.array(others), labels, scale) if other else None,
        share_found(manifest.training.sketch, digests) >= SHARE_THAT_IS_THE_TRAINING_FILE,
    )


def _choices(table: Table, column: str, scale: Scale) -> NDArray[np.int64]:
    indices = [-1 if cell is None else scale.index_of(cell) for cell in table.cells(column)]
    unknown = np.array([index is None for index in indices], dtype=bool)
    refuse_rows(table, column, unknown, f"it is not one of {', '.join(scale.classes)}")
    return np.array(indices, dtype=np.int64)


def _members(column: str, values: list[str]) -> dict[str, NDArray[np.bool_]]:
    names, codes = np.unique(values, return_inverse=True)
    if len(names) > MAX_GROUPS:
        raise InputError(f'--by takes at most {MAX_GROUPS} groups, and "{column}" has more')
    in_order = sorted(range(len(names)), key=lambda code: _natural(str(names[code])))
    return {str(names[code]): codes == code for code in in_order}


def _natural(name: str) -> tuple[float, str]:
    """Sorts 5-17 before 18-39, and site 8 before site 10."""
    digits = name[: len(name) - len(name.lstrip("0123456789"))]
    return int(digits) if digits else float("inf"), name
