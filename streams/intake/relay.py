"""Chooses what `listen` and `send` publish of an EHR's messages."""

from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from schemas import Label, Referral
from schemas.updates import Update
from streams.intake.numbers import patient_number_in
from streams.intake.visit import MAX_UPDATES, Content, content_of
from streams.ordering import is_another_referral, label_that_counts

NOT_OURS = "it is about no known referral or emergency visit; in HL7, see hl7_patient_classes"
REPEAT = "it repeats an earlier message"
NO_CHANGE = "it has no clinical text, and leaves its referral as it was"

_CHARACTERS_A_MESSAGE = 1_000
_DEMOGRAPHICS = frozenset(("age", "sex", "site"))  # every message repeats them


class _Given(NamedTuple):
    label: str | None
    labelled_at: float
    is_acuity: bool
    corrects: float | None
    message: Label


@dataclass(frozen=True, repr=False)
class Heard:
    """All that a relay has passed on about one referral."""

    updates: tuple[Update, ...] = ()
    content: Content | None = None
    labels: tuple[_Given, ...] = ()

    def size(self) -> int:
        """Roughly, in characters."""
        text = sum(len(part.text) for update in self.updates for part in update.parts)
        return text + _CHARACTERS_A_MESSAGE * (1 + len(self.updates) + len(self.labels))


@dataclass
class Relayed:
    messages: list[Referral | Label] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # the cause of each
    heard: dict[str, Heard] = field(default_factory=dict)  # to remember once Kafka has them


class Relay:
    """Each referral goes out with its update, and whole as far as this process knows it.

    That is for readers of the topic. The services go by the updates, so forgetting loses nothing.
    """

    def __init__(self, memory: MutableMapping[str, Heard], is_live: bool) -> None:
        """A live feed's admission or acuity may be that of a visit from before we started."""
        self._memory, self._is_live = memory, is_live

    def choose(self, messages: Sequence[Referral | Label], now: float) -> Relayed:
        relayed, strangers = Relayed(), set[str]()
        for message in messages:
            if type(message) is Label:
                if self._is_live or message.referral_id not in strangers:
                    self._add_label(message, relayed, now)
            elif type(message) is Referral:
                update = message.as_update
                why_not = self._add_update(message.referral_id, update, relayed)
                (strangers.add if why_not == NOT_OURS else strangers.discard)(message.referral_id)
                relayed.left_out += [why_not] if why_not else []
                for former_id in () if why_not or update.is_whole else update.former_ids:
                    for given in self._heard(former_id, relayed).labels:
                        self._add_label(given.message.moved_to(message.referral_id), relayed, now)
        return relayed

    def remember(self, relayed: Relayed) -> None:
        for referral_id, heard in relayed.heard.items():
            with suppress(ValueError):  # it alone is more than a bounded memory holds
                self._memory.pop(referral_id, None)
                self._memory[referral_id] = heard

    def _heard(self, referral_id: str, relayed: Relayed) -> Heard:
        return relayed.heard.get(referral_id) or self._memory.get(referral_id) or Heard()

    def _add_update(self, referral_id: str, update: Update, relayed: Relayed) -> str | None:
        """Return why it is left out, if it is."""

        def updates_of(other_id: str) -> Sequence[Update]:
            return self._heard(other_id, relayed).updates

        before = self._heard(referral_id, relayed)
        is_stranger = update.opens == "never" and before.content is None
        if is_stranger and (_says_little(update) or not (self._is_live or update.parts)):
            return NOT_OURS
        if update.sent_at and update in before.updates:
            return REPEAT
        updates = (*before.updates[:MAX_UPDATES], update)
        content = content_of(updates, updates_of)
        may_be_news = self._is_live and content is None
        may_be_news |= patient_number_in(updates) != patient_number_in(before.updates)
        if content == before.content and _says_little(update) and not may_be_news:
            return NO_CHANGE
        relayed.heard[referral_id] = Heard(updates, content, before.labels)
        formers = [each for each in update.former_ids if _is_open(self._heard(each, relayed))]
        if not (formers and update.event == "cancel" and before.content is None):
            relayed.messages.append((content or Content()).as_referral(referral_id, update))
        for former_id in formers:
            self._add_update(former_id, update.as_merger_into(referral_id), relayed)
        return None

    def _add_label(self, label: Label, relayed: Relayed, now: float) -> None:
        """A re-triage is kept back, so that the topic's latest label is the one that counts."""
        before = self._heard(label.referral_id, relayed)
        if not (label.is_acuity or label.corrects_acuity_at or before.labels):
            relayed.messages.append(label)
            return
        given = _Given(
            label.label, label.decided_at(now), label.is_acuity, label.corrected_time, label
        )
        at = given.labelled_at
        earlier = [each for each in before.labels if not is_another_referral(at, each.labelled_at)]
        labels = (*earlier[:MAX_UPDATES], given)
        relayed.heard[label.referral_id] = Heard(before.updates, before.content, labels)
        counting = label_that_counts(labels)
        if not earlier or counting != label_that_counts(earlier):
            relayed.messages += [label] if counting is given else [label, counting.message]


def _is_open(heard: Heard) -> bool:
    return heard.content is not None and not heard.content.cancelled


def _says_little(update: Update) -> bool:
    is_bare = not (update.parts or update.former_ids) and _DEMOGRAPHICS.issuperset(
        update.attributes
    )
    return is_bare and update.event == "update"
