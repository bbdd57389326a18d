"""Warnings that stay open for as long as their cause lasts."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

from schemas import DriftEvent, Onset, time_at
from schemas.events import WithheldTerms
from streams.monitoring.drift.event_ids import stable_id


class CheckResult(NamedTuple):
    """One check's latest reading. `summary` is None if all is well."""

    detector: str
    summary: str | None
    kind: Literal["labels", "virtual", "degraded"] = "labels"
    expected_accuracy: float | None = None
    onset: Onset | None = None
    withheld: tuple[WithheldTerms, ...] = ()
    ending: str | None = None  # how things now stand, if all is well


class Occasion(NamedTuple):
    version: str
    position: int
    at: float
    place: float = 0.0  # see `Moment`


class Warnings(msgspec.Struct):
    open: dict[str, bytes] = {}  # the warnings, as JSON, by detector
    episodes: dict[str, int] = {}

    def update(self, result: CheckResult, occasion: Occasion) -> Iterator[DriftEvent]:
        name, raised_at = result.detector, time_at(occasion.at)
        if result.summary and name not in self.open:
            self.episodes[name] = self.episodes.get(name, 0) + 1
            incident_id = stable_id(occasion.version, name, self.episodes[name], occasion.position)
            warning = DriftEvent(
                event_id=stable_id(incident_id, "warning"),
                incident_id=incident_id,
                raised_at=raised_at,
                scope="incident",
                level="warning",
                kind=result.kind,
                detector=name,
                model_version=occasion.version,
                position=occasion.position,
                onset=result.onset or Onset(position=occasion.position),
                expected_accuracy=result.expected_accuracy,
                summary=result.summary,
                withheld=result.withheld,
            )
            self.open[name] = warning.to_store()
            yield warning
        elif not result.summary and name in self.open:
            warning = DriftEvent.decode(self.open.pop(name))
            if warning.kind != "virtual":  # which only ever warns
                yield warning.model_copy(
                    update={
                        "event_id": stable_id(warning.incident_id, "resolved"),
                        "raised_at": raised_at,
                        "position": max(warning.position, occasion.position),
                        "level": "resolved",
                        "summary": f"This is over: {result.ending or warning.summary}",
                    }
                )
