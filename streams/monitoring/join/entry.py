"""All that the join knows about one referral. The order of its messages changes nothing."""

import math

import msgspec

from schemas.scale import Fingerprint
from streams.ordering import revision_to_judge

# A referral that is re-sent for ever must not grow for ever.
MAX_FORECASTS = 64


# A time, and an offset that orders the revisions of one millisecond.
Revision = tuple[float, int]


class Forecast(msgspec.Struct, array_like=True, frozen=True):
    """One prediction. `probabilities` is None where the model could not answer."""

    version: str | None
    probabilities: list[float] | None
    revision: Revision
    is_dated: bool  # by the referral's record; otherwise by the prediction's own
    is_ours: bool
    groups: list[int] = []

    @property
    def source(self) -> str | None:
        """Outside models may run side by side. Ours follow one another, and count as one."""
        return None if self.is_ours else self.version


class Decision(msgspec.Struct, array_like=True, frozen=True):
    """One label, and where to find its record. `label` is None if it was withdrawn."""

    labelled_at: float
    recorded_at: float
    partition: int
    offset: int
    label: Fingerprint | None

    @property
    def precedence(self) -> tuple[float, float, int, int]:
        return self.labelled_at, self.recorded_at, self.partition, self.offset


class Entry(msgspec.Struct, array_like=True):
    expires_at: float
    received_at: float | None = None
    predicted_at: float | None = None
    forecasts: list[Forecast] = []
    latest_revision: Revision = (0.0, 0)
    cancellation: Revision | None = None
    decision: Decision | None = None
    first_labelled_at: float | None = None
    label_recorded_at: float | None = None
    unknown_label: bool = False
    was_settled: bool = False
    # After its turn: one forecast a source, without its probabilities.
    passed: list[Forecast] = []

    def add_forecast(self, forecast: Forecast, received_at: float, recorded_at: float) -> None:
        self.received_at = _earliest(self.received_at, received_at)
        self.predicted_at = _earliest(self.predicted_at, recorded_at)
        self.latest_revision = max(self.latest_revision, forecast.revision)
        if self._is_news(forecast):
            self.forecasts = sorted([*self.forecasts, forecast], key=lambda f: f.revision)
            if len(self.forecasts) > MAX_FORECASTS:
                del self.forecasts[MAX_FORECASTS // 2]

    def add_decision(self, decision: Decision) -> None:
        if self.decision is None or decision.precedence > self.decision.precedence:
            self.decision = decision
        if decision.label is not None:
            self.first_labelled_at = _earliest(self.first_labelled_at, decision.labelled_at)
            self.label_recorded_at = _earliest(self.label_recorded_at, decision.recorded_at)

    def cancel(self, revision: Revision) -> None:
        self.cancellation = max(self.cancellation or revision, revision)

    @property
    def label(self) -> Fingerprint | None:
        return self.decision.label if self.decision else None

    @property
    def is_cancelled(self) -> bool:
        """An amendment after a cancellation brings the referral back."""
        return self.cancellation is not None and self.cancellation >= self.latest_revision

    @property
    def queued_at(self) -> float | None:
        """Its place in the queue, or None if there is nothing to judge."""
        answered = any(forecast.probabilities for forecast in self.forecasts)
        return self.received_at if answered and not self.is_cancelled else None

    def take_turn(self) -> list[Forecast]:
        """Choose one forecast a source to judge, and keep only a mark of having done so."""
        dated = [forecast for forecast in self.forecasts if forecast.is_dated]
        revised_at = self._choose(dated).revision[0] if dated else None
        by_source: dict[str | None, list[Forecast]] = {}
        for forecast in self.forecasts:
            if not forecast.is_dated or forecast.revision[0] == revised_at:
                by_source.setdefault(forecast.source, []).append(forecast)
        chosen = [self._choose(forecasts) for forecasts in by_source.values()]
        self.passed += [
            msgspec.structs.replace(each, probabilities=None, groups=[]) for each in chosen
        ]
        self.forecasts = []
        return [forecast for forecast in chosen if forecast.probabilities]

    def _choose(self, forecasts: list[Forecast]) -> Forecast:
        by_time = {forecast.revision[0]: forecast for forecast in forecasts}  # the last of each
        return by_time[revision_to_judge(by_time, self.first_labelled_at or math.inf)]

    def _is_news(self, forecast: Forecast) -> bool:
        # After the turn, only another source's answer to the same revision is still wanted.
        for mark in self.passed:
            dated = mark.is_dated and forecast.is_dated
            if mark.source == forecast.source or (
                dated and mark.revision[0] != forecast.revision[0]
            ):
                return False
        return not any(
            (known.source, known.revision) == (forecast.source, forecast.revision)
            for known in self.forecasts
        )


def _earliest(known: float | None, time: float) -> float:
    return time if known is None else min(known, time)
