"""All that the join knows about one referral. The order of its messages changes nothing."""

import math

import msgspec
from msgspec.structs import replace

from schemas.scale import Fingerprint
from streams.ordering import (
    SAME_RECORD_SECONDS,
    Receipt,
    label_that_counts,
    may_be_two_patients,
    revision_to_judge,
)
from streams.times import CLOCK_SKEW_SECONDS, DAY

# A referral that is re-sent for ever must not grow for ever.
MAX_FORECASTS = MAX_ACUITIES = 64
# Sent this long after it was received, a referral is part of a load, and not of a live feed.
LOADED_AFTER = 2 * DAY
SENT_TOGETHER = 600.0  # seconds between a referral's record and its label's

# A time, and an offset that orders the revisions of one millisecond.
RevisionTime = tuple[float, int]


class Forecast(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One prediction. `probabilities` is None where the model could not answer."""

    version: str | None
    probabilities: list[float] | None
    revision: RevisionTime
    is_dated: bool  # by the referral's record; otherwise by the prediction's own
    is_ours: bool
    groups: list[int] = []
    predicted: int | None = None  # the likeliest class, which outlasts the probabilities
    written_at: float | None = None
    suggested: int | None = None

    @property
    def revised_at(self) -> float:
        return self.revision[0]

    @property
    def is_readable(self) -> bool:
        return bool(self.probabilities)

    @property
    def shown(self) -> int | None:
        """The level that clinicians were shown. Release 0.1 did not keep it after the turn."""
        if self.suggested is not None:
            return self.suggested
        rows = self.probabilities
        return rows.index(max(rows)) if rows else self.predicted

    def shares_record_with(self, other: Forecast) -> bool:
        return abs(self.revision[0] - other.revision[0]) < SAME_RECORD_SECONDS

    @property
    def source(self) -> str | None:
        """Outside models may run side by side. Ours follow one another, and count as one."""
        return None if self.is_ours else self.version

    def sent_at(self, recorded_at: float) -> float:
        """When the sender sent it: for ours, that is the referral's record."""
        return min(self.revision[0], recorded_at) if self.is_ours else recorded_at


class Decision(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One label, and where to find its record. `label` is None if it was withdrawn."""

    labelled_at: float
    recorded_at: float
    partition: int
    offset: int
    label: Fingerprint | None
    is_acuity: bool = False
    corrects: float | None = None

    @property
    def precedence(self) -> tuple[float, float, int, int]:
        return self.labelled_at, self.recorded_at, self.partition, self.offset


class Entry(msgspec.Struct, array_like=True, gc=False):
    expires_at: float
    received_at: float | None = None
    predicted_at: float | None = None
    forecasts: list[Forecast] = []
    latest_revision: RevisionTime = (0.0, 0)
    cancellation: RevisionTime | None = None
    decision: Decision | None = None
    first_labelled_at: float | None = None
    label_recorded_at: float | None = None
    unknown_label: bool = False
    is_noted: bool = False  # the case mix has seen it
    # After its turn: one forecast a source, without its probabilities.
    passed: list[Forecast] = []
    sent_at: float | None = None
    last_received_at: float = -math.inf
    # Its place in the queue, where `received_at` is in the future or behind the frontier.
    moved_to: float | None = None
    is_history: bool = False
    labels_given: int = 0  # not counting repeats
    namesake: Receipt | None = None  # another referral that has had this id
    # The next referral to have this id, if it came while this one was waiting, as in a backlog.
    successor: Entry | None = None
    spare_decisions: list[Decision] = []  # weeks after its first label, so probably a successor's
    namesake_is_unlabelled: bool = False
    acuities: list[Decision] = []  # with their corrections, once it is known to be a visit

    @property
    def with_successors(self) -> list[Entry]:
        return [self, *(self.successor.with_successors if self.successor else ())]

    def add_forecast(self, forecast: Forecast, received_at: float, recorded_at: float) -> None:
        self.received_at = _earliest(self.received_at, received_at)
        self.sent_at = _earliest(self.sent_at, forecast.sent_at(recorded_at))
        self.last_received_at = max(self.last_received_at, received_at)
        self.predicted_at = _earliest(self.predicted_at, recorded_at)
        self.latest_revision = max(self.latest_revision, forecast.revision)
        if not (self.forecasts or self.passed):
            self.forecasts = [forecast]
        elif self._is_news(forecast):
            self.forecasts = sorted([*self.forecasts, forecast], key=lambda f: f.revision)
            if len(self.forecasts) > MAX_FORECASTS:
                del self.forecasts[MAX_FORECASTS // 2]

    def add_decision(self, decision: Decision) -> None:
        is_other = decision.label and (not self.label or decision.label[1] != self.label[1])
        self.labels_given += bool(is_other) and not (decision.is_acuity and self.label)
        is_visit = self.acuities or decision.is_acuity or decision.corrects
        if self.decision is None and not is_visit:  # as for nearly every label
            self.decision = decision
        else:
            known = self.acuities or filter(None, [self.decision])
            decisions = sorted({*known, decision}, key=lambda each: each.precedence)
            self.decision = label_that_counts(decisions)
            if len(decisions) > MAX_ACUITIES:
                decisions.remove(max(decisions, key=lambda d: (d.is_acuity, d.precedence)))
            self.acuities = decisions if is_visit else []
        if decision.label is not None:
            self.first_labelled_at = _earliest(self.first_labelled_at, decision.labelled_at)
            self.label_recorded_at = _earliest(self.label_recorded_at, decision.recorded_at)

    def forget_labels(self) -> None:
        self.decision = self.first_labelled_at = self.label_recorded_at = None
        self.labels_given, self.acuities = 0, []

    def has_answer_from(self, source: str | None) -> bool:
        return any(forecast.source == source for forecast in self.passed + self.forecasts)

    def cancel(self, revision: RevisionTime) -> None:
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
        if self.is_history or (self.cancellation and self.is_cancelled):
            return None
        for forecast in self.forecasts:  # this is asked so often that `any` would show
            if forecast.probabilities:
                return self.moved_to or self.received_at
        return None

    @property
    def is_unanswered(self) -> bool:
        """Its every revision has needed manual triage."""
        return bool(self.forecasts) and not (
            self.passed or any(f.probabilities for f in self.forecasts)
        )

    @property
    def receipt(self) -> Receipt:
        assert self.received_at is not None
        assert self.predicted_at is not None
        return self.received_at, self.sent_at or self.predicted_at

    @property
    def is_misdated(self) -> bool:
        return (self.received_at or 0) > (self.predicted_at or 0) + CLOCK_SKEW_SECONDS

    @property
    def is_loaded(self) -> bool:
        received_at, sent_at = self.receipt
        return received_at < sent_at - LOADED_AFTER

    @property
    def label_times(self) -> tuple[float, float]:
        """When it was received and first labelled, as far as that can be believed."""
        assert self.first_labelled_at is not None
        assert self.label_recorded_at is not None
        received_at, apart = min(self.receipt), self.label_recorded_at - self.receipt[1]
        if not self.is_loaded and apart > SENT_TOGETHER:
            return received_at, self.label_recorded_at
        # An export's time says nothing of the clinic's delays, and may be all that a label has.
        stated = self.first_labelled_at * (self.first_labelled_at < self.label_recorded_at)
        return received_at, max(stated, received_at + max(apart, 0))

    @property
    def may_be_mixed(self) -> bool:
        return may_be_two_patients(self.received_at or 0, self.last_received_at, self.labels_given)

    @property
    def answers(self) -> list[Forecast]:
        """One a source: those that have been judged, and those that would be now."""
        return self.passed + self._one_a_source()

    def take_turn(self) -> list[Forecast]:
        """Choose one forecast a source to judge, and keep only a mark of having done so."""
        chosen = self._one_a_source() if self.forecasts[1:] else self.forecasts
        self.passed += [replace(each, probabilities=None) for each in chosen]
        self.forecasts = []
        return [forecast for forecast in chosen if forecast.probabilities]

    def _one_a_source(self) -> list[Forecast]:
        dated = [forecast for forecast in self.forecasts if forecast.is_dated]
        chosen = self._choose(dated) if dated else None
        by_source: dict[str | None, list[Forecast]] = {}
        for forecast in self.forecasts:
            if not forecast.is_dated or (chosen and forecast.shares_record_with(chosen)):
                by_source.setdefault(forecast.source, []).append(forecast)
        return [self._choose(forecasts) for forecasts in by_source.values()]

    def _choose(self, forecasts: list[Forecast]) -> Forecast:
        labelled_at, recorded_at = self.first_labelled_at, self.label_recorded_at
        return revision_to_judge(forecasts, labelled_at or math.inf, recorded_at or math.inf)

    def _is_news(self, forecast: Forecast) -> bool:
        # After the turn, only another source's answer to the same revision is still wanted.
        for mark in self.passed:
            dated = mark.is_dated and forecast.is_dated
            if mark.source == forecast.source or (dated and not mark.shares_record_with(forecast)):
                return False
        return not any(
            (known.source, known.revision) == (forecast.source, forecast.revision)
            for known in self.forecasts
        )


def _earliest(known: float | None, time: float) -> float:
    return time if known is None else min(known, time)
