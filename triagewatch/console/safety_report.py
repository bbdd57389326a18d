"""What happened in one period, for a safety meeting."""

import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from functools import cached_property
from typing import NamedTuple, Self

from dateutil.relativedelta import relativedelta

from schemas import DriftEvent, InputError, ModelEvent
from schemas.limits import MAX_YEAR
from streams.decisions.incident_list import IncidentView, incidents_in, read_histories
from streams.monitoring.drift.subgroups import BLIND, attribute_of
from streams.monitoring.history.misses import Misses
from streams.monitoring.history.model_history import HarmWarning, ModelHistory
from streams.monitoring.history.period import WEEK, Compared, PeriodCounts, count_period
from streams.monitoring.rules import MonitorRules
from streams.registry.audit_log import SWITCHES, Stint
from streams.times import DAY
from streams.wording import day, plural
from triagewatch.console.comparisons import dead_letter_groups, group_title
from triagewatch.console.snapshot import Snapshot


class Period(NamedTuple):
    first: date
    last: date
    zone: tzinfo

    @classmethod
    def of(
        cls, month: str | None, first: str | None, last: str | None, now: float, zone: tzinfo
    ) -> Self:
        """The last whole month, unless another or some days are given."""
        today = datetime.fromtimestamp(now, zone).date()
        if month and (first or last):
            raise InputError("give a month, or a first and last day, and not both")
        if last and not first:
            raise InputError("give the first day too")
        if first:
            period = cls(_day(first), _day(last) if last else today, zone)
        else:
            start = _day(month, "-01") if month else today + relativedelta(months=-1, day=1)
            period = cls(start, start + relativedelta(day=31), zone)
        if period.first > min(period.last, today):
            raise InputError("the first day is after the last, or in the future")
        return period

    @property
    def start(self) -> float:
        return datetime.combine(self.first, time(), self.zone).timestamp()

    @property
    def end(self) -> float:
        return datetime.combine(self.last + timedelta(1), time(), self.zone).timestamp()

    def overlaps(self, start: float, end: float | None) -> bool:
        return start < self.end and (end is None or end >= self.start)

    def week(self, number: int) -> tuple[date, date]:
        first = self.first + timedelta(weeks=number)
        return first, min(self.last, first + timedelta(6))


def _day(typed: str, rest: str = "") -> date:
    with suppress(ValueError):
        if 1970 < (found := date.strptime(typed.strip() + rest, "%Y-%m-%d")).year <= MAX_YEAR:
            return found
    what = "a month as in 2025-03" if rest else "a day as in 2025-03-31"
    raise InputError(f"write {what}, with the year first")


@dataclass
class SafetyReport:
    snapshot: Snapshot
    period: Period
    counts: PeriodCounts
    histories: dict[str, ModelHistory]

    @classmethod
    def of(cls, snapshot: Snapshot, period: Period, rules: MonitorRules) -> Self:
        """Refused, rather than printed with a part missing."""
        store, state, notes = snapshot.store, snapshot.state, snapshot.notes
        if snapshot.faults or store is None:
            raise InputError(" ".join(["no report can be made.", *snapshot.faults]).rstrip("."))
        if not state.stepped_at:
            raise InputError("the monitor has never run under this prefix, or has lost its memory")
        counts = count_period(period.start, period.end, store, state, rules, notes)
        return cls(snapshot, period, counts, read_histories(store, state.findings.checked, notes))

    @property
    def incidents(self) -> list[IncidentView]:
        every = incidents_in(self.histories, self.snapshot.state, self.snapshot.audit_log)
        own = (
            each for each in every if self.period.overlaps(_began(each.opening), self.end_of(each))
        )
        return sorted(own, key=lambda each: _began(each.opening))

    @property
    def harm_warnings(self) -> list[HarmWarning]:
        def end_of(warning: HarmWarning) -> float | None:
            if warning.ending:
                return warning.ending.raised_at.timestamp()
            version = warning.opening.model_version
            return None if version in self.snapshot.state.serving else self._replaced_at(version)

        kept = [each for history in self.histories.values() for each in history.harm_warnings]
        # One that an earlier release raised is only in the state.
        known = {each.opening.incident_id for each in kept}
        still_open = (w for w in self.snapshot.state.open_warnings if w.kind == "degraded")
        kept += [HarmWarning(w, None) for w in still_open if w.incident_id not in known]
        return [each for each in kept if self.period.overlaps(_began(each.opening), end_of(each))]

    @property
    def gaps(self) -> list[str]:
        """Why the figures may not be of the whole period."""
        snapshot, period, known_from = self.snapshot, self.period, self.counts.known_from
        gaps = [doubt.text for doubt in snapshot.answer.doubts]
        if period.start + DAY < known_from < math.inf:
            gaps.append(
                f"The monitor's record of referrals begins on {day(known_from)}, so earlier days "
                "are not counted. The setting join_retention says how long it is kept."
            )
        if pipeline := snapshot.pipeline:
            if waiting := pipeline.lags.get("inference"):
                gaps.append(
                    f"Not counted: {plural(waiting, 'referral')} that inference has yet to answer."
                )
            letters = dead_letter_groups(pipeline.dead_letters)
            gaps += [
                f"{group.topic.capitalize()} that could not be used are not counted. The dead "
                f"letters have {group.total:,}, from any time."
                for group in letters
                if group.topic in ("referrals", "predictions", "labels")
            ]
        if period.end > snapshot.at:
            gaps.append("The period is not over yet.")
        if reused := snapshot.state.counts.reused_ids:
            gaps.append(
                f"The site has used an id again {plural(reused, 'time')}. Only the last referral "
                "to have an id is counted."
            )
        return gaps

    @property
    def weeks(self) -> list[tuple[tuple[date, date], Counter[str]]]:
        """With those in which nothing came, from the first on record until now."""
        period, counts = self.period, self.counts
        ends = max(period.start, counts.known_from), min(period.end - 1, self.snapshot.at)
        first, last = (int((each - period.start) // WEEK) for each in ends)
        numbers = sorted({*range(first, last + 1), *counts.weeks})
        return [(period.week(number), counts.weeks[number]) for number in numbers]

    @cached_property
    def stints(self) -> list[Stint]:
        every = self.snapshot.audit_log.stints()
        return [each for each in every if self.period.overlaps(each.start, each.end)]

    @property
    def steps(self) -> list[ModelEvent]:
        """With the suspension that was in force as it began, if any."""
        every, (start, end) = self.snapshot.audit_log.steps, (self.period.start, self.period.end)
        before = [s for s in every if s.action in SWITCHES and s.at.timestamp() < start][-1:]
        within = [s for s in every if start <= s.at.timestamp() < end and s.action != "promoted"]
        return [step for step in before if step.action == "suspended"] + within

    def end_of(self, incident: IncidentView) -> float | None:
        if incident.status == "resolved":
            return incident.events[-1].raised_at.timestamp()
        return None if incident.is_open else self._replaced_at(incident.version)

    def by_week(self, compared: Compared) -> list[tuple[str, Misses]]:
        return [
            (" to ".join(map(day, self.period.week(number))), Misses.of(pairs, compared.scale))
            for number, pairs in sorted(compared.by_week.items())
        ]

    def handling(self, incident: IncidentView) -> list[ModelEvent]:
        """Its acknowledgements, its candidates, and every decision about which model serves."""
        steps, end = self.snapshot.audit_log.steps, self.end_of(incident)
        made = {s.model_version for s in steps if s.incident_id == incident.id and s.origin}
        is_ours = bool(self.snapshot.audit_log.stints(incident.version))

        def is_handling(step: ModelEvent) -> bool:
            is_while_open = step.at >= incident.opening.raised_at and (
                end is None or step.at.timestamp() <= end
            )
            if step.action in ("approved", "resumed", "rolled_back", "suspended", "requested"):
                return is_ours and is_while_open
            return step.incident_id == incident.id or (
                step.action == "rejected" and step.model_version in made
            )

        return list(filter(is_handling, steps))

    def _replaced_at(self, version: str) -> float | None:
        steps = self.snapshot.audit_log.steps
        replaced = [step.at.timestamp() for step in steps if step.replaces == version]
        return max(replaced, default=self.histories[version].timeline.last_received_at)


def by_urgency(compared: Compared) -> list[tuple[str, Misses]]:
    """By the class that clinicians gave, most urgent first."""
    scale, overall = compared.scale, compared.overall
    rows = []
    for name in scale.urgency or scale.classes:
        own = {pair: n for pair, n in overall.items() if pair[0] == scale.classes.index(name)}
        rows.append((name, Misses.of(own, scale)))
    return rows


def by_group(compared: Compared) -> list[tuple[str, Misses]]:
    """The groups of each attribute add up to all the referrals."""
    groups = dict(compared.by_group)
    for attribute in {attribute_of(name) for name in groups} - {BLIND}:
        own = (pairs for name, pairs in groups.items() if attribute_of(name) == attribute)
        if rest := compared.overall - sum(own, Counter()):
            groups[f"{attribute} not recorded"] = rest

    def in_natural_order(name: str) -> list[str]:
        return [part.zfill(9 * part.isdigit()) for part in re.findall(r"\d+|\D+", name)]

    names = sorted(groups, key=in_natural_order)
    return [(group_title(name), Misses.of(groups[name], compared.scale)) for name in names]


def by_model(compared: Compared) -> list[tuple[str, Misses]]:
    several = sorted(compared.by_model.items()) if len(compared.by_model) > 1 else []
    return [(name, Misses.of(pairs, compared.scale)) for name, pairs in several]


def _began(opening: DriftEvent) -> float:
    return (opening.onset.received_at or opening.raised_at).timestamp()
