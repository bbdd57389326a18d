"""All that the join knows about one referral. The order of its messages changes nothing."""

import math

import msgspec

from schemas.scale import Fingerprint
from streams.ordering import revision_to_judge

# A referral that is re-sent for ever must not grow for ever.
MAX_FORECASTS = 64


class Forecast(msgspec.Struct, array_like=True, frozen=True):
    """One prediction. `probabilities` is None where the model could not answer."""

    version: str | None
    probabilities: list[float] | None
    recorded_at: float
    revised_at: float | None

    @property
    def revision(self) -> float:
        return self.recorded_at if self.revised_at is None else self.revised_at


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
    revised_at: float | None = None
    cancelled_at: float | None = None
    decision: Decision | None = None
    first_labelled_at: float | None = None
    label_recorded_at: float | None = None
    # After its turn: the versions that have had it, and the revision that they were judged on.
    passed: list[str] = []
    passed_revision: float | None = None
    unknown_label: bool = False

    def add_forecast(self, forecast: Forecast, received_at: float) -> None:
        self.received_at = _earliest(self.received_at, received_at)
        self.predicted_at = _earliest(self.predicted_at, forecast.recorded_at)
        self.revised_at = max(self.revised_at or 0.0, forecast.revision)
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

    def cancel(self, at: float) -> None:
        self.cancelled_at = max(self.cancelled_at or 0.0, at)

    @property
    def label(self) -> Fingerprint | None:
        return self.decision.label if self.decision else None

    @property
    def is_cancelled(self) -> bool:
        """An amendment after a cancellation brings the referral back."""
        return self.cancelled_at is not None and self.cancelled_at >= (self.revised_at or 0.0)

    @property
    def queued_at(self) -> float | None:
        """Its place in the queue, or None if there is nothing to judge."""
        answered = any(forecast.probabilities for forecast in self.forecasts)
        return self.received_at if answered and not self.is_cancelled else None

    def take_turn(self) -> list[Forecast]:
        """Choose one forecast a version to judge, and keep only a mark of having done so."""
        first_labelled_at = self.first_labelled_at or math.inf
        if dated := [f.revised_at for f in self.forecasts if f.revised_at is not None]:
            self.passed_revision = revision_to_judge(dated, first_labelled_at)
        chosen = []
        for version in sorted({f.version for f in self.forecasts if f.version is not None}):
            self.passed.append(version)
            # Without `revised_at`, only one model's own predictions can be put in order.
            revisions = {
                f.revision: f
                for f in self.forecasts
                if f.version == version and f.revised_at in (None, self.passed_revision)
            }
            if revisions:
                chosen.append(revisions[revision_to_judge(revisions, first_labelled_at)])
        self.forecasts = []
        return [forecast for forecast in chosen if forecast.probabilities]

    def _is_news(self, forecast: Forecast) -> bool:
        if self.passed:  # only another model's answer to the same revision is still wanted
            same_revision = forecast.revised_at in (None, self.passed_revision)
            if forecast.version in self.passed or not same_revision:
                return False
        return not any(
            (known.version, known.revision) == (forecast.version, forecast.revision)
            for known in self.forecasts
        )


def _earliest(known: float | None, time: float) -> float:
    return time if known is None else min(known, time)
