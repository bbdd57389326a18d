"""The models that the monitor has heard of: their classes, and which still serve."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from schemas import InputError, ModelEvent, Prediction, Scale
from schemas.groups import groups_in
from schemas.limits import MAX_MODEL_VERSIONS
from streams.monitoring.drift.model import Approved, Model
from streams.monitoring.drift.subgroups import BLIND, number_of, numbers_of
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.state import KnownVersions, Version
from streams.times import CLOCK_SKEW_SECONDS

SWITCH_SECONDS = 60  # inference follows a step at once; this is for clocks that differ
WORTH_KEEPING = 100  # outcomes


class Handover(NamedTuple):
    """A model has been replaced by its `successor` or, if there is none, is back in use."""

    version: str
    successor: str | None
    cause: str
    at: datetime


class Versions:
    def __init__(
        self, state: KnownVersions, rules: MonitorRules, worth: Callable[[str], float]
    ) -> None:
        """Past the limit, an idle version of little `worth` makes room, and is `dropped`."""
        self._worth, self.dropped = worth, list[str]()
        self._state, self._rules = state, rules
        self._scales: dict[str, Scale] = {}

    def scale(self, name: str | None) -> Scale | None:
        """None for a version that has given no probabilities."""
        if name is None:
            return None
        if name not in self._scales:
            version = self._state.by_name.get(name)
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
        version.is_ours |= prediction.referral_offset is not None
        if not version.classes:
            version.classes, version.urgency = tuple(sorted(named)), prediction.urgency
            version.calibration_cases = prediction.calibration_cases
            if approval := prediction.when_approved:
                version.approved = Approved(**approval.model_dump())
        version.max_under_triage = prediction.max_under_triage or version.max_under_triage
        if named.keys() - version.classes:
            raise InputError(
                "probabilities: they name a class that this model_version did not have before"
            )
        return [named.get(name, 0.0) for name in version.classes]

    def groups_of(self, prediction: Prediction) -> list[int]:
        if prediction.probabilities is None or prediction.model_version is None:
            return []
        if not (prediction.groups or prediction.blind):
            return []
        known = self._version(prediction.model_version).groups
        blind = [number_of(BLIND, known)] if prediction.blind else []
        return blind + numbers_of(prediction.groups or {}, known)

    def groups_among(self, name: str, attributes: Mapping[str, Hashable]) -> list[int]:
        """Of a referral whose prediction names none."""
        groups = groups_in(attributes, self._rules.subgroups)
        return numbers_of(groups, self._state.by_name[name].groups)

    def suggestion_of(self, prediction: Prediction) -> int | None:
        scale = self.scale(prediction.model_version)
        if prediction.suggested is None or prediction.probabilities is None or scale is None:
            return None
        if (index := scale.index_of(prediction.suggested)) is None:
            raise InputError("suggested: it is not one of the classes in probabilities")
        return index

    def model(self, name: str | None) -> Model:
        scale = self.scale(name)
        assert name
        assert scale  # only a version that has given probabilities is watched
        version = self._state.by_name[name]
        standards = version.max_under_triage, version.approved
        return Model(name, scale, version.calibration_cases, version.groups, False, *standards)

    def note_latest(self, name: str | None) -> None:
        self._state.latest = name

    def was_withdrawn(self, name: str) -> bool:
        """By the registry. An outside model that has a turn is in use."""
        return self._state.by_name[name].retired and self._state.by_name[name].is_ours

    def follow(self, step: ModelEvent, now: float) -> Iterator[Handover]:
        state, takes_over = self._state, step.action in ("promoted", "rolled_back")
        if step.at.timestamp() > now + CLOCK_SKEW_SECONDS:  # it would outrank every later step
            raise InputError("at: it is in the future")
        if not (takes_over or step.action == "suspended") or step.at.timestamp() <= state.last_step:
            return
        old = self._version(step.replaces) if step.replaces else None
        new = self._version(step.model_version)
        state.last_step = step.at.timestamp()
        state.current, state.is_suspended = step.model_version, not takes_over
        if step.replaces and old and not old.retired:
            old.retired = old.is_ours = True
            yield Handover(step.replaces, step.model_version, step.event_id, step.at)
        if new.retired:
            new.retired = False
            yield Handover(step.model_version, None, step.event_id, step.at)

    def notice_return(self, prediction: Prediction) -> list[Handover]:
        """A restored home folder puts a retired model back to work with no step to say so."""
        state, name, at = self._state, prediction.model_version or "", prediction.revised_at
        version, is_ours = state.by_name.get(name), prediction.referral_offset is not None
        if not (version and version.retired and is_ours and at):
            return []
        if at.timestamp() <= state.last_step + SWITCH_SECONDS:
            return []
        version.retired, state.current, state.is_suspended = False, name, False
        return [Handover(name, None, f"back after {state.last_step}", at)]

    def _version(self, name: str) -> Version:
        versions = self._state.by_name
        if name not in versions:
            if len(versions) >= MAX_MODEL_VERSIONS:
                idlest = min(versions, key=self._claim_to_stay)
                self.dropped.append(idlest)
                self._scales.pop(idlest, None)
                del versions[idlest]
            versions[name] = Version()
        return versions[name]

    def _claim_to_stay(self, name: str) -> tuple[bool, bool, float]:
        worth = self._worth(name)
        return worth >= WORTH_KEEPING, not self._state.by_name[name].retired, worth
