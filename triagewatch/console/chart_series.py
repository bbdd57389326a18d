"""The models' timelines on one axis, with what happened along it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streams.monitoring.history.timeline import FINEST_BIN, Timeline
from triagewatch.console.snapshot import Snapshot

LATEST_OUTCOMES = 2000
POINTS = 60
MIN_OUTCOMES_A_POINT = 100  # fewer, and chance makes the line jump about

MarkKind = Literal["onset", "alarm", "model"]


class Line(NamedTuple):
    x: NDArray[np.float64]
    bins: NDArray[np.void]


@dataclass
class ChartSeries:
    """`x` is in Unix seconds if `is_dated`. Otherwise it counts outcomes, model after model."""

    is_dated: bool
    outcomes_a_point: int
    shares: list[Line] = field(default_factory=list)
    evidence: list[Line] = field(default_factory=list)
    marks: list[tuple[MarkKind, float]] = field(default_factory=list)

    @classmethod
    def of(cls, snapshot: Snapshot, latest: int | None = None) -> Self | None:
        timelines = {name: history.timeline for name, history in snapshot.histories.items()}
        total = sum(timeline.outcomes for timeline in timelines.values())
        if not total:
            return None
        first = max(0, total - (latest or total))
        width = max(MIN_OUTCOMES_A_POINT, FINEST_BIN * ((total - first) // POINTS // FINEST_BIN))
        series, before = cls(all(map(_has_telling_times, timelines.values())), width), 0
        since = _time_of_latest(timelines.values(), total - first) if series.is_dated else None
        for name, whole in timelines.items():
            if since is None:
                shown = whole.latest(before + whole.outcomes - first)
            else:
                shown = whole.latest(
                    whole.bins["outcomes"][whole.bins["received_at"] >= since].sum()
                )
            if shown.outcomes:
                series._add(snapshot, name, whole, shown, before)
            before += whole.outcomes
        if series.is_dated and snapshot.pipeline:
            start = min(line.x[0] for line in series.evidence)
            rollbacks = [
                s.at.timestamp() for s in snapshot.audit_log.steps if s.action == "rolled_back"
            ]
            series.marks += [("model", at) for at in rollbacks if at > start]
        return series

    def _add(
        self, snapshot: Snapshot, name: str, whole: Timeline, shown: Timeline, before: int
    ) -> None:
        skipped = whole.outcomes - shown.outcomes
        known_x = whole.bins["received_at"] if self.is_dated else before + whole.positions

        def x_of(positions: NDArray[np.float64] | float) -> NDArray[np.float64]:
            return np.asarray(np.interp(positions, whole.positions, known_x))

        def line(width: int) -> Line:
            timeline = shown.coarsened(width)
            middles = skipped + timeline.positions - timeline.bins["outcomes"] / 2
            return Line(x_of(middles), timeline.bins)

        self.shares.append(line(self.outcomes_a_point))
        self.evidence.append(line(self.outcomes_a_point // 4))
        if before and not skipped and x_of(0) > self.evidence[0].x[0]:  # not side by side
            self.marks.append(("model", float(x_of(0))))
        for opening in (i.opening for i in snapshot.incidents if i.version == name):
            steps: dict[MarkKind, int] = {
                "onset": opening.onset.position,
                "alarm": opening.position,
            }
            self.marks += [(kind, float(x_of(at))) for kind, at in steps.items() if at > skipped]


def _time_of_latest(timelines: Iterable[Timeline], outcomes: int) -> float:
    """When they began. After a rollback, or side by side, they are not the last model's."""
    bins = np.sort(np.concatenate([each.bins for each in timelines]), order="received_at")
    return float(Timeline(bins).latest(outcomes).bins["received_at"][0])


def _has_telling_times(timeline: Timeline) -> bool:
    """Not so for a file without times, or with one date for thousands of rows."""
    times = timeline.bins["received_at"]
    return not np.isnan(times).any() and len(set(times)) > len(times) / 4
