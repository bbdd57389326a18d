"""What became of the referrals of one period, counted from the join's entries.

So it takes in the labels that came too late for the detectors, and reaches back as far as the
entries are kept.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import batched
from typing import NamedTuple

from schemas import Scale
from schemas.groups import groups_in
from streams.monitoring.drift.subgroups import BLIND, group_name
from streams.monitoring.join.entry import Entry, Forecast
from streams.monitoring.notes.notes import Notes
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.state import State
from streams.monitoring.state.store import Store
from streams.monitoring.versions import Versions
from streams.times import DAY

WEEK = 7 * DAY
ENTRIES_AT_ONCE = 5000

type Pairs = Counter[tuple[int, int]]  # by label, and the level that was shown


@dataclass
class Compared:
    """Of our own models on one scale, which follow one another; or of one outside model."""

    scale: Scale
    by_model: dict[str, Pairs] = field(default_factory=lambda: defaultdict(Counter))
    by_group: dict[str, Pairs] = field(default_factory=lambda: defaultdict(Counter))
    by_week: dict[int, Pairs] = field(default_factory=lambda: defaultdict(Counter))

    @property
    def overall(self) -> Pairs:
        return sum(self.by_model.values(), Counter())


class _Answer(NamedTuple):
    referral_id: str
    forecast: Forecast
    label: int
    shown: int
    week: int


@dataclass
class PeriodCounts:
    # For each week from the start, how many referrals met each fate. Each has one.
    weeks: dict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    compared: dict[tuple[str | None, Scale], Compared] = field(default_factory=dict)
    known_from: float = math.inf  # nothing is known of earlier referrals

    @property
    def fates(self) -> Counter[str]:
        return sum(self.weeks.values(), Counter())


def count_period(
    start: float, end: float, store: Store, state: State, rules: MonitorRules, notes: Notes
) -> PeriodCounts:
    found, versions = PeriodCounts(), Versions(state.versions, rules, state.findings.worth)
    for batch in batched(store.all_entries(), ENTRIES_AT_ONCE, strict=False):
        answers: list[_Answer] = []
        for referral_id, first in batch:
            for entry in (each for each in first.with_successors if each.predicted_at is not None):
                received_at = min(entry.receipt)
                found.known_from = min(found.known_from, received_at)
                if start <= received_at < end:
                    week = int((received_at - start) // WEEK)
                    fate, own = _fate_of(referral_id, entry, week, versions)
                    found.weeks[week][fate] += 1
                    answers += own
        _compare(answers, found, versions, rules, notes)
    if state.counts.expired:
        found.known_from = max(found.known_from, state.stepped_at - rules.retention.total_seconds())
    return found


def _fate_of(
    referral_id: str, entry: Entry, week: int, versions: Versions
) -> tuple[str, list[_Answer]]:
    if entry.is_cancelled:
        return "cancelled", []
    if entry.is_unanswered:
        return "manual triage", []
    if entry.label is None:
        return "unlabelled", []
    answers = []
    for forecast in () if entry.may_be_mixed else entry.answers:
        scale, shown = versions.scale(forecast.version), forecast.shown
        label = scale.find(entry.label) if scale else None
        if scale and label is not None and shown is not None and shown < len(scale.classes):
            answers.append(_Answer(referral_id, forecast, label, shown, week))
    return "compared" if answers else "not comparable", answers


def _compare(
    answers: list[_Answer],
    found: PeriodCounts,
    versions: Versions,
    rules: MonitorRules,
    notes: Notes,
) -> None:
    # An outside model's prediction may name no groups, and release 0.1 did not keep them.
    lacking = [each for each in answers if not each.forecast.groups[1:]]
    ids, times = [a.referral_id for a in lacking], [a.forecast.revised_at for a in lacking]
    note_of = dict(zip(ids, notes.look_up(ids, times), strict=True))
    for referral_id, forecast, label, shown, week in answers:
        model, note = versions.model(forecast.version), note_of.get(referral_id)
        key = forecast.source, model.scale
        own = found.compared.get(key) or found.compared.setdefault(key, Compared(model.scale))
        groups = {model.groups[n - 1] for n in forecast.groups if 0 < n <= len(model.groups)}
        if note and not groups - {BLIND}:
            groups |= {group_name(*g) for g in groups_in(note.attributes, rules.subgroups).items()}
        own.by_model[model.version][label, shown] += 1
        own.by_week[week][label, shown] += 1
        for group in groups:
            own.by_group[group][label, shown] += 1
