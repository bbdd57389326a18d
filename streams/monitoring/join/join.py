"""Matches predictions with labels, whatever order they come in."""

from collections.abc import Iterator, Sequence

import numpy as np

from schemas import DeadLetter, InputError, Label, Message, ModelEvent, Prediction
from schemas.scale import fingerprint
from streams.kafka.topics import Record, Topics
from streams.monitoring.checks.streaks import Streaks
from streams.monitoring.join import reused_ids
from streams.monitoring.join.entries import Entries
from streams.monitoring.join.entry import Decision, Entry, Forecast
from streams.monitoring.join.placing import note_arrivals, place
from streams.monitoring.join.queue import Turn
from streams.monitoring.state.state import JoinState
from streams.monitoring.versions import Handover, Versions
from streams.ordering import NEW_REFERRAL_AFTER, Receipt


class Join:
    """One batch of messages. It tells `streaks` of each that a healthy sender would not send."""

    def __init__(
        self, entries: Entries, state: JoinState, versions: Versions, streaks: Streaks, now: float
    ) -> None:
        self._entries, self._state, self._counts = entries, state, state.counts
        self._versions, self._streaks, self._now = versions, streaks, now
        self._new_matches: list[Entry] = []
        self.second_opinions: list[Turn] = []  # on referrals that the case mix has already seen

    def read(
        self, messages: Sequence[tuple[Message | InputError, Record]], topics: Topics
    ) -> tuple[list[Handover], list[DeadLetter]]:
        # `isinstance` is slow on pydantic's classes.
        ids = [m.referral_id for m, _ in messages if type(m) is Prediction or type(m) is Label]
        erased = self._entries.erased_among(ids)
        self._entries.load(referral_id for referral_id in ids if referral_id not in erased)
        checks = {topics.predictions: "rejected_predictions", topics.labels: "rejected_labels"}
        handovers, dead_letters = list[Handover](), list[DeadLetter]()
        for message, record in messages:
            fault = message if isinstance(message, InputError) else None
            recorded_at = min(record.time, self._now)
            try:
                if type(message) is Prediction and message.referral_id not in erased:
                    self._add_prediction(message, record, recorded_at)
                    handovers += self._versions.notice_return(message)
                elif type(message) is Label and message.referral_id not in erased:
                    self._add_label(message, record, recorded_at)
                elif isinstance(message, ModelEvent):
                    handovers += self._versions.follow(message, self._now)
            except InputError as error:
                fault = error
            if fault:
                dead_letters.append(record.dead_letter(fault))
            if record.topic in checks:
                self._streaks.note(checks[record.topic], bool(fault), recorded_at, fault)
        self._learn_delays()
        note_arrivals(self._entries, self._state.watermark, self._now)
        return handovers, [*dead_letters, *self._unknown_labels(topics.labels)]

    def _add_prediction(self, prediction: Prediction, record: Record, recorded_at: float) -> None:
        revision = (recorded_at, record.offset)
        if prediction.revised_at:
            revision = (prediction.revised_at.timestamp(), prediction.referral_offset or 0)
        probabilities = self._versions.probabilities_of(prediction)
        forecast = Forecast(
            prediction.model_version,
            probabilities,
            revision,
            is_dated=prediction.revised_at is not None,
            is_ours=prediction.referral_offset is not None,
            groups=self._versions.groups_of(prediction),
            predicted=probabilities.index(max(probabilities)) if probabilities else None,
            written_at=prediction.written_at.timestamp() if prediction.written_at else None,
            suggested=self._versions.suggestion_of(prediction),
        )
        first = self._entries.to_change(prediction.referral_id)
        if prediction.cancelled:
            entry = first.with_successors[-1]
            if entry.cancellation is None:
                self._counts.cancelled += 1
                self._counts.changed_after_turn += bool(entry.passed)
            entry.cancel(forecast.revision)
            return
        sent_at = forecast.sent_at(recorded_at)
        received_at = prediction.received_at.timestamp() if prediction.received_at else sent_at
        receipt = received_at, sent_at
        known = first if first.predicted_at is None else reused_ids.referral_at(first, receipt)
        if known is None and min(receipt) < min(first.with_successors[-1].receipt):
            self._note_older_namesake(first, receipt)
            return
        entry = known or self._reuse(prediction.referral_id, receipt)
        is_new = entry.predicted_at is None
        before = None if is_new else (entry.received_at, entry.queued_at)
        if entry.is_noted and not entry.has_answer_from(forecast.source):
            self.second_opinions.append(
                Turn(prediction.referral_id, forecast, entry.label, received_at)
            )
        self._counts.manual_triage -= not is_new and entry.is_unanswered
        entry.add_forecast(forecast, received_at, recorded_at)
        self._counts.manual_triage += not probabilities and entry.is_unanswered
        if is_new or before != (entry.received_at, entry.queued_at):
            self._counts.history -= entry.is_history
            place(entry, self._state.watermark)
            self._counts.history += entry.is_history
        if is_new:
            self._count_referral(entry, recorded_at)

    def _add_label(self, label: Label, record: Record, recorded_at: float) -> None:
        digest = None if label.label is None else fingerprint(label.label)
        labelled_at = label.decided_at(recorded_at)
        where, kind = (record.partition, record.offset), (label.is_acuity, label.corrected_time)
        decision = Decision(labelled_at, recorded_at, *where, digest, *kind)
        if entry := reused_ids.owner_of(decision, self._entries.to_change(label.referral_id)):
            self._decide(entry, decision)

    def _unknown_labels(self, labels_topic: str) -> Iterator[DeadLetter]:
        """Report, once each, the labels that are no class of a model that predicted them."""
        for entry in self._entries.changed.values():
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

    def _learn_delays(self) -> None:
        state, labelled = self._state, [e for e in self._new_matches if e.first_labelled_at]
        matches = [entry for entry in labelled if not entry.is_history]
        self._counts.matched += len(self._new_matches)
        for entry in labelled:
            if entry.is_history:
                state.late_senders.note_history(*entry.receipt)
        if matches:
            received_at, labelled_at = np.array([entry.label_times for entry in matches]).T
            overrides = np.array([self._is_override(entry) for entry in matches])
            waiting = np.array([not entry.passed for entry in matches])
            state.delays.note_labels(received_at, labelled_at, overrides)
            self._counts.overrides += int(overrides.sum())
            self._counts.late_overrides += int((overrides & ~waiting).sum())
            recorded_at = np.array([entry.label_recorded_at for entry in matches])
            overdue = waiting & (recorded_at > received_at + state.wait)
            state.overdue_label_at = float(recorded_at[overdue].max(initial=state.overdue_label_at))

    def _count_referral(self, entry: Entry, recorded_at: float) -> None:
        self._counts.predictions += 1
        self._counts.future_times += entry.is_misdated
        self._streaks.note("future_times", entry.is_misdated, recorded_at)
        if entry.decision and entry.decision.recorded_at < min(entry.receipt) - NEW_REFERRAL_AFTER:
            entry.forget_labels()  # they were about an earlier referral with this id
        if entry.label_recorded_at is not None:
            self._new_matches.append(entry)

    def _decide(self, entry: Entry, decision: Decision) -> None:
        if reused_ids.put_aside(decision, entry):
            self._counts.changed_after_turn += bool(entry.passed) and decision.label != entry.label
            return
        was_labelled, before = entry.label_recorded_at is not None, entry.label
        entry.add_decision(decision)
        if not was_labelled and decision.label is not None:
            self._counts.labels += 1
            self._counts.late_labels += bool(entry.passed) and not entry.is_history
            self._streaks.note("reused_ids", False, decision.recorded_at)
            if entry.predicted_at is not None:
                self._new_matches.append(entry)
        elif entry.label != before:
            self._counts.changed_after_turn += bool(entry.passed)
            if entry.passed or entry.may_be_mixed:
                self._streaks.note("reused_ids", True, decision.recorded_at)
        if entry.label != before:
            entry.unknown_label = False

    def _reuse(self, referral_id: str, receipt: Receipt) -> Entry:
        """A new referral takes the id over, once those before it have had their turn."""
        waiting, new = self._entries[referral_id].with_successors, self._entries.new()
        old, had_label = waiting[-1], waiting[-1].decision is not None
        self._counts.reused_ids += 1
        new.namesake = old.receipt
        for decision in reused_ids.labels_of_successor(old, receipt):
            self._decide(new, decision)
            was_counted = bool(old.passed and old.label) and decision.label != old.label
            self._counts.changed_after_turn -= was_counted
        new.namesake_is_unlabelled = old.decision is None
        self._counts.labels -= had_label and old.decision is None
        if waiting[0].queued_at is not None and len(waiting) < reused_ids.MAX_NAMESAKES:
            old.successor = new
        else:
            self._entries.replace(referral_id, new)
        return new

    def _note_older_namesake(self, entry: Entry, receipt: Receipt) -> None:
        """History that shares its id with a referral of today."""
        self._counts.reused_ids += entry.namesake != receipt
        entry.namesake = receipt
        if entry.decision and not entry.passed and not reused_ids.owner_of(entry.decision, entry):
            entry.forget_labels()

    def _is_override(self, entry: Entry) -> bool:
        answers = entry.passed or entry.forecasts
        forecast = next((each for each in answers if each.predicted is not None), answers[0])
        scale = self._versions.scale(forecast.version)
        label = scale.find(entry.label) if scale and entry.label else None
        return None not in (label, forecast.predicted) and label != forecast.predicted
