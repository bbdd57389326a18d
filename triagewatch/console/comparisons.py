"""Tallies laid out as tables."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from classifier.evaluation.under_triage import levels_under
from detectors.cohorts.memberships import EVERYONE
from schemas import Scale
from schemas.events import WITHHELD
from streams.decisions.incident_list import IncidentView
from streams.monitoring.drift.subgroups import BLIND
from streams.monitoring.history.misses import Confusion, Misses, Rate
from streams.monitoring.history.model_history import Surprise, worst_first
from streams.monitoring.history.recorder import MAX_SURPRISES
from streams.monitoring.history.tally import Sums, Tally
from streams.wording import plural

MAX_CLASSES_SHOWN = 12
MAX_GROUPS_SHOWN = 15
MAX_CAUSES_SHOWN = 10  # a topic
WORST_IN_ANY_CASE = 3  # referrals, even where the change is not towards under-triage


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


class Side(NamedTuple):
    """Before an incident, or since it began."""

    tally: Tally
    misses: Misses


class LetterGroup(NamedTuple):
    topic: str  # without the prefix
    total: int
    causes: list[tuple[str, int]]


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


def group_title(name: str) -> str:
    return "prediction not shown" if name == BLIND else name


def whom_it_touches(incident: IncidentView) -> str | None:
    """To follow "referrals". None if that is everyone, or if only everyone has been counted."""
    affected, terms = incident.record.affected, incident.latest_finding.terms
    if affected is None:
        return f"in the group {group_title(name)}" if (name := _old_group(incident)) else None
    who = [f"in the group {group_title(incident.groups[n - 1])}" for n in affected.cohort.groups]
    if affected.cohort.terms:
        who.append(f"that mention {' or '.join(f"'{term}'" for term in terms) or WITHHELD}")
    return " or ".join(who) or None


def sides(incident: IncidentView) -> tuple[Side | None, Side]:
    """Among the referrals that it touches."""
    record, scale = incident.record, incident.history.scale
    before, after = record.before, record.after
    if record.affected and record.affected.before and record.affected.after:
        before, after = record.affected.before, record.affected.after
    elif name := _old_group(incident):
        number = incident.groups.index(name) + 1
        before, after = (
            Tally(by_group={EVERYONE: each.by_group.get(number, Sums())})
            for each in (before, after)
        )

    def side(tally: Tally) -> Side:
        sums = tally.overall or Sums()
        counted = Misses.of(tally.confusion, scale) if tally.confusion else Misses(Rate(0, 0))
        return Side(tally, replace(counted, agreed=Rate(sums.right, sums.outcomes)))

    return side(before) if before.overall and before.overall.outcomes else None, side(after)


def _old_group(incident: IncidentView) -> str | None:
    """An earlier release counted only the agreement of an incident's group."""
    name = incident.latest_finding.group
    return name if incident.record.affected is None and name in incident.groups else None


def referrals_to_look_up(incident: IncidentView) -> list[Surprise]:
    record, worst = incident.record, []
    if affected := record.affected:
        is_harmful = affected.totals.under > affected.totals.expected_under
        worst = affected.worst[: MAX_SURPRISES if is_harmful else WORST_IN_ANY_CASE]
    both = {each.referral_id: each for each in worst + record.surprises}
    return worst_first(both.values(), incident.history.scale)[:MAX_SURPRISES]


def dead_letter_groups(letters: Counter[tuple[str, str]]) -> list[LetterGroup]:
    """Referrals first. The causes of each topic add up to its total."""
    by_topic = defaultdict[str, Counter[str]](Counter)
    for (topic, cause), number in letters.items():
        by_topic[topic.rpartition(".")[2]][cause] += number
    groups = []
    for topic, causes in by_topic.items():
        shown = causes.most_common(MAX_CAUSES_SHOWN)
        if rest := causes.total() - sum(number for _, number in shown):
            shown.append((plural(len(causes) - len(shown), "other reason"), rest))
        groups.append(LetterGroup(topic, causes.total(), shown))
    return sorted(groups, key=lambda group: (group.topic != "referrals", -group.total))


def groups_affected(incident: IncidentView) -> list[GroupRow]:
    """Those with the most errors beyond what the model expected."""
    before, after = incident.record.before.by_group, incident.record.after.by_group
    rows = [
        GroupRow(group_title(name), before.get(number), after[number])
        for number, name in enumerate(incident.groups, start=1)
        if number in after
    ]
    return sorted(rows, key=lambda row: row.after.right - row.after.confidence)[:MAX_GROUPS_SHOWN]
