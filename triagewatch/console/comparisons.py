"""Tallies laid out as tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from classifier.evaluation.under_triage import levels_under
from schemas import Scale
from streams.monitoring.drift.subgroups import BLIND
from streams.monitoring.history.tally import Sums
from triagewatch.console.snapshot import IncidentView

MAX_CLASSES_SHOWN = 12
MAX_GROUPS_SHOWN = 15

Confusion = Mapping[tuple[int, int], int]  # by label and prediction


class Cell(NamedTuple):
    referrals: int
    share_of_row: float
    kind: str  # agreed, under (triaged) or other


class Matrix(NamedTuple):
    classes: list[str]
    rows: list[list[Cell]]
    left_out: int  # classes


class GroupRow(NamedTuple):
    name: str
    before: Sums | None
    after: Sums


def matrices(scale: Scale, *confusions: Confusion) -> list[Matrix]:
    """On the same classes, most urgent first. Of very many, those with the most disagreement."""
    trouble = Counter(dict.fromkeys(range(len(scale.classes)), 0))
    for pair, count in confusions[-1].items():
        trouble.update(dict.fromkeys(pair, count * (pair[0] != pair[1])))
    ranks = scale.ranks or range(len(scale.classes))
    shown = sorted(dict(trouble.most_common(MAX_CLASSES_SHOWN)), key=ranks.__getitem__)
    return [_matrix(confusion, scale, shown) for confusion in confusions]


def _matrix(confusion: Confusion, scale: Scale, shown: Sequence[int]) -> Matrix:
    def cell(label: int, predicted: int, total: int) -> Cell:
        under = levels_under(scale, predicted, label) > 0
        kind = "agreed" if label == predicted else "under" if under else "other"
        count = confusion.get((label, predicted), 0)
        return Cell(count, count / max(total, 1), kind)

    totals = {row: sum(confusion.get((row, column), 0) for column in shown) for row in shown}
    rows = [[cell(row, column, totals[row]) for column in shown] for row in shown]
    return Matrix([scale.classes[index] for index in shown], rows, len(scale.classes) - len(shown))


def under_triage(confusion: Confusion, scale: Scale) -> float | None:
    if not scale.ranks or not confusion:
        return None
    under = sum(n for (label, said), n in confusion.items() if levels_under(scale, said, label) > 0)
    return under / sum(confusion.values())


def groups_affected(incident: IncidentView) -> list[GroupRow]:
    """Those with the most errors beyond what the model expected."""
    before, after = incident.record.before.by_group, incident.record.after.by_group
    rows = [
        GroupRow(
            "prediction not shown" if name == BLIND else name, before.get(number), after[number]
        )
        for number, name in enumerate(incident.groups, start=1)
        if number in after
    ]
    return sorted(rows, key=lambda row: row.after.right - row.after.confidence)[:MAX_GROUPS_SHOWN]
