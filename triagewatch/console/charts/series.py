"""The models' timelines on one axis, with what happened along it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streams.monitoring.history.timeline import FINEST_BIN, Timeline
from streams.registry.audit_log import SWITCHES
from streams.wording import moment
from triagewatch.console import wording
from triagewatch.console.charts.stretches import stretches_of
from triagewatch.console.snapshot import Snapshot
from triagewatch.output.steps import what_was_done

LATEST_OUTCOMES = 2000
POINTS = 60
MIN_OUTCOMES_A_POINT = 100  # fewer, and chance makes the line jump about

MarkKind = Literal["onset", "alarm", "warning", "resolved", "model"]


class Line(NamedTuple):
    model: int  # its place in `ChartSeries.models`
    x: NDArray[np.float64]
    bins: NDArray[np.void]


class Mark(NamedTuple):
    x: float
    kind: MarkKind
    text: str
    detector: str | None = None
    page: str | None = None


@dataclass
class ChartSeries:
    """`x` is in Unix seconds if `is_dated`. Otherwise it counts outcomes, model after model."""

    is_dated: bool
    outcomes_a_point: int
    models: list[str] = field(default_factory=list)
    shares: list[Line] = field(default_factory=list)
    evidence: list[Line] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)  # in order, and numbered from 1

    @classmethod
    def of(cls, snapshot: Snapshot, latest: int | None = None) -> Self | None:
        timelines = {name: history.timeline for name, history in snapshot.histories.items()}
        total = sum(timeline.outcomes for timeline in timelines.values())
        if not total:
            return None
        first = max(0, total - (latest or total))
        width = max(MIN_OUTCOMES_A_POINT, FINEST_BIN * ((total - first) // POINTS // FINEST_BIN))
        series, before = cls(all(map(_has_telling_times, timelines.values())), width), 0
        since = _time_of_latest(timelines.values(), total - first) if series.is_dated else 0
        for name, whole in timelines.items():
            times = whole.bins["received_at"]
            ends = times if series.is_dated else (before + whole.positions).astype(float)
            is_shown = times >= since if series.is_dated else ends > first
            if is_shown.any():
                others = [each for other, each in timelines.items() if other != name]
                series._add(snapshot, name, whole, others, ends, int(is_shown.argmax()))
            before += whole.outcomes
        if series.is_dated:
            switches = (step for step in snapshot.audit_log.steps if step.action in SWITCHES)
            series.marks += [
                Mark(step.at.timestamp(), "model", what_was_done(step), page="models")
                for step in switches
                if step.at.timestamp() > series.span[0]
            ]
        series.marks.sort(key=lambda mark: mark.x)
        return series

    @property
    def span(self) -> tuple[float, float]:
        ends = [float(x) for line in self.evidence for x in line.x[[0, -1]]]
        return min(ends), max(ends)

    def when(self, mark: Mark) -> str:
        return moment(mark.x) if self.is_dated else f"Referral number {mark.x:,.0f}"

    def _add(
        self,
        snapshot: Snapshot,
        name: str,
        whole: Timeline,
        others: list[Timeline],
        ends: NDArray[np.float64],
        first_bin: int,
    ) -> None:
        model, positions, stints = (
            len(self.models),
            whole.positions,
            snapshot.audit_log.stints(name),
        )
        self.models.append(name)
        stretches = stretches_of(whole, others, stints) if self.is_dated else [slice(0, len(ends))]
        for stretch in (each for each in stretches if each.stop > first_bin):
            shown = slice(max(stretch.start, first_bin), stretch.stop)
            part = Timeline(whole.bins[shown])
            for lines, share in ((self.shares, 1), (self.evidence, 4)):
                coarse = part.coarsened(self.outcomes_a_point // share)
                middles = coarse.positions - coarse.bins["outcomes"] / 2
                lines.append(
                    Line(model, np.interp(middles, part.positions, ends[shown]), coarse.bins)
                )
            begins, has_steps = float(ends[shown.start]), stints and self.is_dated
            if not has_steps and shown == stretch and begins > self.span[0]:
                text = f"Model {name} {'is back in use' if stretch.start else 'came into use'}"
                self.marks.append(Mark(begins, "model", text))
        skipped = positions[first_bin - 1] if first_bin else 0
        self.marks += [
            mark._replace(x=float(np.interp(mark.x, positions, ends)))
            for mark in _incident_marks(snapshot, name)
            if mark.x > skipped
        ]


def _incident_marks(snapshot: Snapshot, name: str) -> Iterator[Mark]:
    """With `x` as a position among the model's own outcomes."""
    for incident in (each for each in snapshot.incidents if each.version == name):
        opening, last, page = incident.opening, incident.events[-1], f"incident-{incident.id}"
        what, raiser = wording.INCIDENT_TITLES[opening.kind], wording.detector(opening.detector)
        if opening.kind != "miscalibrated":
            yield Mark(
                opening.onset.position, "onset", f"A change began for model {name}", None, page
            )
        text = f"Alarm for model {name}: {what[0].lower()}{what[1:]}. Raised by: {raiser}"
        text += f", on {moment(opening.raised_at)}" if opening.onset.received_at else ""
        yield Mark(
            opening.position,
            "alarm",
            text,
            "betting" if opening.detector == "terms" else opening.detector,
            page,
        )
        if last.level == "resolved":
            yield Mark(last.position, "resolved", f"Resolved for model {name}", None, page)
    for warning, _ in snapshot.histories[name].harm_warnings:
        text = f"Warning for model {name}: {warning.summary}"
        yield Mark(warning.position, "warning", text, None, "incidents")


def _time_of_latest(timelines: Iterable[Timeline], outcomes: int) -> float:
    """When they began. After a rollback, or side by side, they are not the last model's."""
    bins = np.sort(np.concatenate([each.bins for each in timelines]), order="received_at")
    return float(Timeline(bins).latest(outcomes).bins["received_at"][0])


def _has_telling_times(timeline: Timeline) -> bool:
    """Not so for a file without times, or with one date for thousands of rows."""
    times = timeline.bins["received_at"]
    return not np.isnan(times).any() and len(set(times)) > len(times) / 4
