"""Decides which predictions become results. It knows no Kafka, receiver or clock."""

from datetime import timedelta
from typing import NamedTuple

from cachetools import LRUCache

from schemas import Prediction
from schemas.ehr.hl7.result import control_id_of
from schemas.ehr.suggestion import Suggestion
from streams.delivery.suggestions import Suggestions
from streams.kafka.topics import Record
from streams.monitoring.join.late_senders import HISTORY_AFTER
from streams.times import CLOCK_SKEW_SECONDS

REFERRALS_REMEMBERED = 100_000

ANOTHER_MODELS = "it is another model's"
IS_BLIND = "it is blind"
IS_CANCELLED = "its referral is cancelled"
TOO_OLD = "it is too old to be of use; see results_max_age"
OUTDATED = "a later revision of its referral has been answered"
SENT_BEFORE = "it repeats one that was sent"


class _Latest(NamedTuple):
    revised_at: float
    control_id: str


class ResultChooser:
    def __init__(self, suggestions: Suggestions, max_age: timedelta) -> None:
        self._suggestions, self._max_age = suggestions, max_age.total_seconds()
        self._latest = LRUCache[str, _Latest](REFERRALS_REMEMBERED)

    def choose(self, prediction: Prediction, record: Record, now: float) -> Suggestion | str:
        """What to send, or else why nothing."""
        if (suggestion := self._suggestions.of(prediction)) is None:
            return ANOTHER_MODELS
        if suggestion.cancelled:
            return IS_CANCELLED
        if suggestion.blind and not prediction.needs_manual_triage:
            return IS_BLIND
        if self._is_too_old(prediction, record, now):
            return TOO_OLD
        # Two workers may answer a referral's revisions in either order, and a crash repeats some.
        latest = self._latest.get(prediction.referral_id)
        if latest and _revised_at(prediction, record) < latest.revised_at:
            return OUTDATED
        is_repeat = latest and latest.control_id == control_id_of(suggestion)
        return SENT_BEFORE if is_repeat and not record.is_resubmitted else suggestion

    def note_done(self, prediction: Prediction, record: Record) -> None:
        latest, at = self._latest.get(prediction.referral_id), _revised_at(prediction, record)
        if (not latest or at >= latest.revised_at) and (own := self._suggestions.of(prediction)):
            self._latest[prediction.referral_id] = _Latest(at, control_id_of(own))

    def _is_too_old(self, prediction: Prediction, record: Record, now: float) -> bool:
        """It has waited here, or before it came: in an interface engine, or in a file."""
        oldest = now - self._max_age
        if min(record.time, _revised_at(prediction, record)) < oldest:
            return True
        if prediction.written_at:
            return prediction.written_at.timestamp() < oldest - CLOCK_SKEW_SECONDS
        received_at = prediction.received_at  # an amendment may well come days after this
        return received_at is not None and received_at.timestamp() < oldest - HISTORY_AFTER


def _revised_at(prediction: Prediction, record: Record) -> float:
    return prediction.revised_at.timestamp() if prediction.revised_at else record.time
