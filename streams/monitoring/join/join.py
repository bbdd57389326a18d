"""Matches predictions with labels, and lets referrals out of the queue in their turn."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from detectors.betting import EVERYONE
from schemas import DeadLetter, Label, Prediction
from schemas.scale import fingerprint
from streams.kafka.topics import Record
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.join.arrivals import Arrival
from streams.monitoring.join.entry import Decision, Entry, Forecast
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.state import HeldUp
from streams.monitoring.state.store import Changes, QueuePlace, Store
from streams.monitoring.versions import Versions
from streams.ordering import erased_mark

# The head of the queue is read in growing pieces, so that a held-up queue costs little.
QUEUE_READS = (8, 128, 1024, 4096)
EXPIRIES_PER_BATCH = 4096


class Outcome(NamedTuple):
    referral_id: str
    received_at: float
    forecast: Forecast
    label: int
    unjudged: int


def as_columns(joined: Sequence[Outcome]) -> Outcomes:
    groups = [outcome.forecast.groups for outcome in joined]
    width = max(map(len, groups))
    return Outcomes(
        np.array([outcome.forecast.probabilities for outcome in joined]),
        np.array([outcome.label for outcome in joined]),
        np.array([outcome.received_at for outcome in joined]),
        np.array([outcome.unjudged for outcome in joined]),
        np.array([own + [EVERYONE] * (width - len(own)) for own in groups], np.int16),
    )


class Join:
    """One batch of work on the entries. Nothing is stored until `changes` is committed."""

    def __init__(
        self, store: Store, changes: Changes, versions: Versions, rules: MonitorRules, now: float
    ) -> None:
        self._store, self._changes, self._versions = store, changes, versions
        self._rules, self._now, self._clock = rules, now, changes.state.clock
        self._state, self._counts = changes.state.join, changes.state.join.counts
        self._entries: dict[str, Entry] = {}
        self._stored_places: dict[str, float | None] = {}
        self._new_predictions: list[Entry] = []
        self._erased: set[str] = set()
        self._new_matches: list[Entry] = []
        self.new_forecasts: list[Forecast] = []
        self.has_more = False

    def load(self, referral_ids: Iterable[str]) -> None:
        """Fetch entries in one round trip, before messages about them are added."""
        wanted = [id_ for id_ in dict.fromkeys(referral_ids) if id_ not in self._entries]
        expires_at = self._now + self._rules.retention.total_seconds()
        for referral_id, entry in zip(wanted, self._store.entries(wanted), strict=True):
            self._entries[referral_id] = entry or Entry(expires_at)
            self._stored_places[referral_id] = entry.queued_at if entry else None

    def erase(self, referral_ids: Sequence[str]) -> None:
        """Replace each entry by a mark that never expires. The counts keep what it added."""
        self.load([*referral_ids, *map(erased_mark, referral_ids)])
        for referral_id in dict.fromkeys(referral_ids):
            mark = self._to_change(erased_mark(referral_id))
            self._counts.erased += math.isfinite(mark.expires_at)
            mark.expires_at = math.inf
            self._entries[referral_id] = Entry(math.inf)
            self._erased.add(referral_id)
            self._changes.expired.append(referral_id)
            if (place := self._stored_places[referral_id]) is not None:
                self._changes.dequeued.append(QueuePlace(place, referral_id))

    def erased_among(self, referral_ids: Sequence[str]) -> set[str]:
        if not self._counts.erased:
            return set()
        marks = {referral_id: erased_mark(referral_id) for referral_id in referral_ids}
        self.load(marks.values())
        return {id_ for id_, mark in marks.items() if math.isinf(self._entries[mark].expires_at)}

    def add_prediction(self, prediction: Prediction, record: Record) -> None:
        recorded_at = min(record.time, self._now)
        revision = (recorded_at, record.offset)
        if prediction.revised_at:
            revision = (prediction.revised_at.timestamp(), prediction.referral_offset or 0)
        forecast = Forecast(
            prediction.model_version,
            self._versions.probabilities_of(prediction),
            revision,
            is_dated=prediction.revised_at is not None,
            is_ours=prediction.referral_offset is not None,
            groups=self._versions.groups_of(prediction),
        )
        entry = self._to_change(prediction.referral_id)
        if prediction.cancelled:
            if entry.cancellation is None:
                self._counts.cancelled += 1
                self._counts.changed_after_turn += bool(entry.passed)
            entry.cancel(forecast.revision)
            return
        if entry.predicted_at is None:
            self._counts.predictions += 1
            self._counts.manual_triage += forecast.probabilities is None
            self._new_predictions.append(entry)
            if entry.label_recorded_at is not None:
                self._new_matches.append(entry)
        received_at = prediction.received_at.timestamp() if prediction.received_at else recorded_at
        known = {each.source for each in entry.passed + entry.forecasts}
        if forecast.probabilities and forecast.source not in known:
            self.new_forecasts.append(forecast)
            self._versions.note_latest(forecast.version)
        entry.add_forecast(forecast, received_at, recorded_at)

    def add_label(self, label: Label, record: Record) -> None:
        entry = self._to_change(label.referral_id)
        was_labelled, before = entry.label_recorded_at is not None, entry.label
        recorded_at = min(record.time, self._now)
        entry.add_decision(
            Decision(
                label.decided_at(recorded_at),
                recorded_at,
                record.partition,
                record.offset,
                None if label.label is None else fingerprint(label.label),
            )
        )
        if not was_labelled and label.label is not None:
            self._counts.labels += 1
            self._counts.late_labels += bool(entry.passed)
            if entry.predicted_at is not None:
                self._new_matches.append(entry)
        elif entry.label != before:
            self._counts.changed_after_turn += bool(entry.passed)
        if entry.label != before:
            entry.unknown_label = False

    def unknown_labels(self, labels_topic: str) -> Iterator[DeadLetter]:
        """Report, once each, the labels that are no class of a model that predicted them."""
        for entry in self._changes.entries.values():
            decision = entry.decision
            if decision is None or decision.label is None or entry.unknown_label:
                continue
            versions = [forecast.version for forecast in entry.passed + entry.forecasts]
            scales = [scale for version in versions if (scale := self._versions.scale(version))]
            if scales and all(scale.find(decision.label) is None for scale in scales):
                entry.unknown_label = True
                self._counts.unknown_labels += 1
                yield DeadLetter(
                    topic=labels_topic,
                    partition=decision.partition,
                    offset=decision.offset,
                    reason=scales[0].why_a_label_is_unknown,
                )

    def advance(self) -> list[Outcome]:
        """Finish the batch: let out every referral whose turn has come, and expire the old."""
        self._learn_from_batch()
        self._state.wait = self._state.delays.usual_wait(self._rules.label_wait)
        complete_before = self._state.arrivals.settle(self._clock, self._now)
        outcomes = list(self._take_turns(complete_before))
        self._update_queue()
        self._expire()
        return outcomes

    def _to_change(self, referral_id: str) -> Entry:
        entry = self._changes.entries[referral_id] = self._entries[referral_id]
        return entry

    def _learn_from_batch(self) -> None:
        delays = self._state.delays
        self._counts.matched += len(self._new_matches)
        delays.note_predictions(np.array([e.predicted_at for e in self._new_predictions]))
        delays.note_labels(
            np.array([entry.predicted_at for entry in self._new_matches]),
            np.array([entry.label_recorded_at for entry in self._new_matches]),
        )
        settled = [
            entry
            for entry in self._changes.entries.values()
            if entry.predicted_at is not None
            and not entry.was_settled
            and (entry.label is not None or entry.queued_at is None)
        ]
        for entry in settled:
            entry.was_settled = True
        delays.note_settled(np.array([entry.predicted_at for entry in settled]))
        newly_placed = [
            (place, entry.predicted_at or 0.0)
            for referral_id, entry in self._changes.entries.items()
            if (place := entry.queued_at) is not None and place != self._stored_places[referral_id]
        ]
        if newly_placed:
            # This holds the queue back to before them, so the stored queue is all that can move.
            places, recorded_at = zip(*newly_placed, strict=True)
            self._state.arrivals.note(Arrival(min(places), max(recorded_at), self._now))

    def _take_turns(self, complete_before: float) -> Iterator[Outcome]:
        self._state.held_up = None
        start = 0
        for count in QUEUE_READS:
            places = [p for p in self._store.queue(start, count) if p.received_at < complete_before]
            self.load(place.referral_id for place in places)
            head = [p for p in places if self._entries[p.referral_id].queued_at == p.received_at]
            entries = [self._entries[place.referral_id] for place in head]
            in_time = self._state.delays.turns(
                np.array([entry.predicted_at for entry in entries], float),
                np.array([entry.label and entry.label_recorded_at for entry in entries], float),
                self._rules.label_wait,
                self._clock,
            )
            for place, is_in_time in zip(head, in_time.tolist(), strict=False):
                yield from self._take_turn(place, is_in_time)
            if len(in_time) < len(head):
                self._hold_up(head[len(in_time)].referral_id)
            if len(in_time) < len(head) or len(places) < count:
                return
            start += count
        self.has_more = True

    def _take_turn(self, place: QueuePlace, in_time: bool) -> Iterator[Outcome]:
        entry = self._to_change(place.referral_id)
        first_turn = not entry.passed
        self._counts.passed += first_turn
        forecasts, label = entry.take_turn(), entry.label
        if label is None or not in_time:
            self._counts.passed_unlabelled += first_turn
            self._counts.late_labels += first_turn and label is not None
            return
        for forecast in forecasts:
            scale = self._versions.scale(forecast.version)
            if scale and (index := scale.find(label)) is not None:
                yield Outcome(
                    place.referral_id,
                    place.received_at,
                    forecast,
                    index,
                    self._counts.passed_unlabelled,
                )

    def _hold_up(self, referral_id: str) -> None:
        since = self._entries[referral_id].predicted_at or 0.0
        wait = self._state.delays.wait(self._rules.label_wait, self._clock)
        self._state.held_up = HeldUp(referral_id, since, None if math.isinf(wait) else since + wait)

    def _update_queue(self) -> None:
        for referral_id, entry in self._changes.entries.items():
            before, after = self._stored_places[referral_id], entry.queued_at
            if before != after:
                if before is not None:
                    self._changes.dequeued.append(QueuePlace(before, referral_id))
                if after is not None:
                    self._changes.enqueued.append(QueuePlace(after, referral_id))
        self._counts.waiting += len(self._changes.enqueued) - len(self._changes.dequeued)

    def _expire(self) -> None:
        due = self._store.expiring(self._now, EXPIRIES_PER_BATCH)
        due = [id_ for id_ in due if id_ not in self._changes.entries and id_ not in self._erased]
        self._changes.expired += due
        self.load(due)
        for referral_id in due:
            entry = self._entries[referral_id]
            self._counts.expired += 1
            self._counts.expired_unmatched += None in (entry.predicted_at, entry.label_recorded_at)
