"""The models that the monitor has heard of: their classes, and which still serve."""

from collections.abc import Iterator
from datetime import datetime

from schemas import DriftEvent, InputError, ModelEvent, Prediction, Scale
from schemas.groups import group_of
from schemas.limits import MAX_MODEL_VERSIONS
from streams.kafka.topics import CLOCK_SKEW_SECONDS
from streams.monitoring.drift.event_ids import stable_id
from streams.monitoring.drift.model_monitor import Model
from streams.monitoring.drift.subgroups import BLIND, group_name, number_of
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.state import State
from streams.monitoring.state.summary import Version

SWITCH_SECONDS = 60  # inference follows a step at once; this is for clocks that differ


class Versions:
    def __init__(self, state: State, rules: MonitorRules) -> None:
        self._state, self._rules = state, rules
        self._scales: dict[str, Scale] = {}

    def scale(self, name: str | None) -> Scale | None:
        """None for a version that has given no probabilities."""
        if name is None:
            return None
        if name not in self._scales:
            version = self._state.versions.get(name)
            if version is None or not version.classes:
                return None
            self._scales[name] = self._rules.scale_for(version.classes, version.urgency)
        return self._scales[name]

    def probabilities_of(self, prediction: Prediction) -> list[float] | None:
        """Put them in the order of their version's classes, which its first prediction sets."""
        named = prediction.probabilities
        if named is None or prediction.model_version is None:
            return None
        version = self._version(prediction.model_version)
        if not version.classes:
            version.classes, version.urgency = tuple(sorted(named)), prediction.urgency
            version.calibration_cases = prediction.calibration_cases
        if named.keys() - version.classes:
            raise InputError(
                "probabilities: they name a class that this model_version did not have before"
            )
        return [named.get(name, 0.0) for name in version.classes]

    def groups_of(self, prediction: Prediction) -> list[int]:
        if prediction.probabilities is None or prediction.model_version is None:
            return []
        groups = (
            (name, group_of(name, value)) for name, value in (prediction.groups or {}).items()
        )
        names = [BLIND] * prediction.blind + [group_name(n, group) for n, group in groups if group]
        known = self._version(prediction.model_version).groups
        return [number_of(name, known) for name in names]

    def model(self, name: str | None) -> Model:
        scale = self.scale(name)
        assert name
        assert scale  # only a version that has given probabilities is watched
        version = self._state.versions[name]
        return Model(name, scale, version.calibration_cases, version.groups)

    def record(self, event: DriftEvent) -> bool:
        """Keep track of open incidents, and say whether the event is to be published."""
        version = self._state.versions[event.model_version]
        if event.scope == "incident" and event.incident_id:
            if event.level == "drift":
                version.incidents[event.incident_id] = event.encode()
            elif event.level == "resolved":
                version.incidents.pop(event.incident_id, None)
        return not version.retired

    def forget(self, referral_ids: set[str]) -> None:
        """An open incident names the referral that tipped it."""
        for version in self._state.versions.values():
            for incident_id, opening in version.incidents.items():
                if (event := DriftEvent.decode(opening)).referral_id in referral_ids:
                    version.incidents[incident_id] = event.model_copy(
                        update={"referral_id": None}
                    ).encode()

    def follow(self, step: ModelEvent, now: float) -> Iterator[DriftEvent]:
        """Close the incidents of a model that is replaced, and reopen those of one that is back."""
        takes_over = step.action in ("promoted", "rolled_back")
        if step.at.timestamp() > now + CLOCK_SKEW_SECONDS:  # it would outrank every later step
            raise InputError("at: it is in the future")
        if not takes_over or step.at.timestamp() <= self._state.last_model_step:
            return
        old = self._version(step.replaces) if step.replaces else None
        new = self._version(step.model_version)
        self._state.last_model_step = step.at.timestamp()
        if old and not old.retired:
            old.retired = True
            summary = f"Model {step.model_version} has taken over from {step.replaces}."
            closing = {"level": "resolved", "summary": summary, "taken_over_by": step.model_version}
            yield from _restate(old, step.event_id, step.at, **closing)
        if new.retired:
            new.retired = False
            yield from _restate(new, step.event_id, step.at)

    def notice_return(self, prediction: Prediction) -> Iterator[DriftEvent]:
        """A restored home folder puts a retired model back to work with no step to say so."""
        version = self._state.versions.get(prediction.model_version or "")
        if version and version.retired and prediction.referral_offset is not None:
            at, last_step = prediction.revised_at, self._state.last_model_step
            if at and at.timestamp() > last_step + SWITCH_SECONDS:
                version.retired = False
                yield from _restate(version, f"back after {last_step}", at)

    def _version(self, name: str) -> Version:
        versions = self._state.versions
        if name not in versions:
            if len(versions) >= MAX_MODEL_VERSIONS:
                raise InputError(f"model_version: the limit is {MAX_MODEL_VERSIONS} versions")
            versions[name] = Version()
        return versions[name]


def _restate(version: Version, cause: str, at: datetime, **changes: str) -> Iterator[DriftEvent]:
    for incident_id, opening in version.incidents.items():
        event_id = stable_id(incident_id, cause)
        yield DriftEvent.decode(opening).model_copy(
            update={"event_id": event_id, "raised_at": at, **changes}
        )
