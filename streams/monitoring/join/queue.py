"""Lets referrals out of the queue in their turn, which no label can sway."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from streams.monitoring.join.entries import Entries
from streams.monitoring.join.entry import Entry, Forecast
from streams.monitoring.join.label_wait import is_warming_up
from streams.monitoring.join.late_senders import HISTORY_AFTER
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.state import HeldUp
from streams.monitoring.state.store import Changes, Store
from streams.ordering import NEW_REFERRAL_AFTER
from streams.times import DAY, HOUR

# The queue is read in growing pieces, so that a held-up queue costs little.
QUEUE_READS = (8, 128, 1024, 4096)
# A load, or an EHR that is catching up, sends its labels without a pause as long as this.
CATCH_UP_SECONDS = 30.0
# While no labels come at all, the missing ones are probably held up together.
LONGEST_PAUSE = 14 * DAY
LONGEST_WAIT_FOR_INFERENCE = 4 * DAY


class Turn(NamedTuple):
    referral_id: str
    forecast: Forecast
    label: tuple[int, int] | None
    dated: float  # the frontier, which is its own `received_at` if it came in its order
    late_from: float = math.nan  # its `received_at`, if that is behind the frontier


class Queue:
    """One batch of work on the stored queue. New arrivals hold it back to before themselves."""

    def __init__(
        self, store: Store, changes: Changes, entries: Entries, rules: MonitorRules
    ) -> None:
        self._changes, self._entries = changes, entries
        self._state, self._counts = changes.state.join, changes.state.join.counts
        self._clock, self._rules = changes.state.clock, rules
        self._is_warming_up = is_warming_up(rules.label_wait, self._counts)
        self._newest_before = cache(self._state.watermark.newest_before)
        self._page = cache(store.queue)
        self.has_more = False

    def advance(
        self, now: float, answered_to: float, archived_to: float
    ) -> tuple[list[Turn], list[Turn]]:
        """The predictions that are newly known to be in order, and those whose turn has come."""
        state, watermark = self._state, self._state.watermark
        state.wait, state.held_up = state.delays.usual_wait(self._rules.label_wait), None
        answered_to = max(answered_to, self._clock - LONGEST_WAIT_FOR_INFERENCE)
        self._complete_before = watermark.settle(self._clock, now, answered_to, archived_to)
        state.late_senders.forget(self._clock)
        if allowance := state.late_senders.allowance:
            self._complete_before = min(self._complete_before, self._clock - allowance)
        noted, turns = list(self._note()), list(self._take_turns(answered_to))
        self._entries.update_queue()
        state.noted = max(0, state.noted - len(self._changes.dequeued))
        unsettled = (each.recorded_at for each in watermark.fresh)
        state.caught_up_to = 0.0 if self.has_more else min(self._clock, *unsettled, math.inf)
        return noted, turns

    def _complete(self, start: int) -> Iterator[tuple[str, Entry]]:
        for count in QUEUE_READS:
            places = [p for p in self._page(start, count) if p.at < self._complete_before]
            self._entries.load(place.referral_id for place in places)
            for at, referral_id in places:
                if at >= self._complete_before:  # a successor has yet to be stored
                    return
                if (entry := self._entries[referral_id]).queued_at == at:
                    yield referral_id, entry
            if len(places) < count:
                return
            start += count
        self.has_more = True

    def _note(self) -> Iterator[Turn]:
        """The case mix needs the order, and need not wait for the labels."""
        for referral_id, entry in self._complete(self._state.noted):
            self._state.noted += 1
            if not self._is_history(referral_id, entry) and not entry.is_noted:
                self._entries.to_change(referral_id).is_noted = True
                self._state.late_senders.note_watched(entry.receipt[0])
                firsts = {f.source: f for f in entry.forecasts[::-1] if f.probabilities}
                for answer in firsts.values():
                    yield Turn(referral_id, answer, entry.label, entry.receipt[0])

    def _take_turns(self, answered_to: float) -> Iterator[Turn]:
        wait = self._state.delays.wait(self._rules.label_wait, self._counts)
        for referral_id, entry in self._complete(0):
            if self._is_history(referral_id, entry):
                continue
            if self._may_be_anothers_label(entry) or _may_lack_a_revision(entry, answered_to):
                return
            while entry.spare_decisions:  # no referral has claimed them, so they are corrections
                self._entries.to_change(referral_id).add_decision(entry.spare_decisions.pop(0))
            if entry.label is None and (until := self._awaited_until(entry, wait)) >= self._clock:
                known_until = None if self._is_warming_up else until
                self._state.held_up = HeldUp(referral_id, entry.predicted_at or 0.0, known_until)
                return
            yield from self._take_turn(referral_id, self._entries.to_change(referral_id), wait)
            if entry.successor:
                self._hand_on(referral_id, entry)

    def _behind(self, entry: Entry) -> float:
        """How much newer the referrals were that had been sent before it."""
        received_at, sent_at = entry.receipt
        if sent_at - received_at < HOUR:
            return 0.0
        return self._newest_before(int(sent_at // HOUR)) - received_at

    def _is_history(self, referral_id: str, entry: Entry) -> bool:
        """In a backlog, history is read before the frontier has moved far enough to show it."""
        if not entry.passed and self._behind(entry) > HISTORY_AFTER:
            self._entries.to_change(referral_id).is_history = True
            self._counts.history += 1
            if entry.label:
                self._state.late_senders.note_history(*entry.receipt)
            self._hand_on(referral_id, entry)
        return entry.is_history

    def _hand_on(self, referral_id: str, entry: Entry) -> None:
        """To the next referral with its id, which may belong before the rest of this batch."""
        while entry.successor and entry.queued_at is None:
            entry = self._entries.replace(referral_id, entry.successor)
            self._complete_before = min(self._complete_before, entry.queued_at or math.inf)
            self.has_more = True

    def _may_be_anothers_label(self, entry: Entry) -> bool:
        """In a backlog, a label can be read long before the prediction that reuses its id."""
        decision = entry.spare_decisions[-1] if entry.spare_decisions else entry.decision
        recorded_at = decision.recorded_at if decision else 0.0
        return recorded_at > max(self._clock, (entry.predicted_at or 0.0) + NEW_REFERRAL_AFTER)

    def _may_have_a_namesakes_label(self, entry: Entry) -> bool:
        """Its id was used again while the earlier referral's label could still come."""
        if not (entry.namesake and entry.namesake_is_unlabelled):
            return False
        return self._state.delays.often_take(entry.receipt[0] - entry.namesake[0])

    def _awaited_until(self, entry: Entry, wait: float) -> float:
        """In record time. A wait that is set runs from the prediction."""
        state, label_wait = self._state, self._rules.label_wait
        place, predicted_at = entry.queued_at or 0.0, entry.predicted_at or 0.0
        caught_up = max(predicted_at, state.overdue_label_at) + CATCH_UP_SECONDS
        # Labels that were given after its wait was over have come, so its own would have.
        is_overtaken = place + wait < state.delays.heard_to
        if entry.is_loaded and is_overtaken and not self._is_warming_up:
            return min(caught_up, predicted_at + wait)
        if label_wait is not None:
            return predicted_at + wait
        until = (predicted_at if entry.is_loaded else place) + wait
        labels_flow = is_overtaken or (entry.is_loaded and state.delays.heard_to >= place)
        return max(caught_up, until + LONGEST_PAUSE * (until < self._clock and not labels_flow))

    def _take_turn(self, referral_id: str, entry: Entry, wait: float) -> Iterator[Turn]:
        counts, watermark, label = self._counts, self._state.watermark, entry.label
        first_turn, (received_at, sent_at) = not entry.passed, entry.receipt
        place, is_behind = entry.queued_at or 0.0, bool(entry.moved_to) and received_at <= sent_at
        is_late = is_behind and first_turn  # a slower model's answers are in an order of their own
        if not is_behind and not entry.is_misdated:
            watermark.frontier = max(watermark.frontier, place)
        if label and first_turn:
            out_of_order = is_late or self._behind(entry) > HOUR
            self._state.late_senders.note_turn(received_at, sent_at, out_of_order)
        # A set wait is a deadline, so a backlog gives the result that a live stream would have.
        # A learned one is an estimate, and a label that is here at its turn is always welcome.
        delay = (entry.label_recorded_at or 0.0) - (entry.predicted_at or 0.0)
        if label and self._rules.label_wait is not None and delay > wait:
            counts.late_labels += first_turn
            label = None
        counts.passed += first_turn
        counts.passed_unlabelled += first_turn and label is None
        forecasts = entry.take_turn()
        if entry.may_be_mixed or self._may_have_a_namesakes_label(entry):
            counts.set_aside += 1
            return
        dated = watermark.frontier if math.isfinite(watermark.frontier) else place
        for forecast in forecasts:
            yield Turn(referral_id, forecast, label, dated, received_at if is_late else math.nan)


def _may_lack_a_revision(entry: Entry, answered_to: float) -> bool:
    """One that was sent before its label may still be waiting for our inference."""
    return (entry.label_recorded_at or 0.0) > answered_to and entry.forecasts[0].is_ours
