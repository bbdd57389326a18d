"""A referral, or an emergency visit, as all of its updates together describe it."""

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from schemas import Attributes, Referral
from schemas.ehr.intake import note_of
from schemas.limits import MAX_ATTRIBUTES, MAX_FORMER_IDS, MAX_PARTS, MAX_TEXT_LENGTH
from schemas.updates import TOO_LONG, WHOLE, Part, Update
from streams.ordering import is_another_referral
from streams.times import HOUR

MAX_UPDATES = 1_000  # a busy visit has a hundred
TOO_MANY = f"it has over {MAX_UPDATES:,} updates or notes"
START_NOT_SEEN = "it adds to a referral whose complaint has not been seen"
REASON_IS_A_CODE = "the reason is only a code"

_COUNTER = re.compile(r"\D*(\d{1,18})")
_BLANK = Referral(referral_id="-", text=None)
_REGISTRATIONS_KEPT = 16
_PATIENT = ("age", "sex")

# The updates of another id, in the order in which they came.
UpdatesOf = Callable[[str], Sequence[Update]]


class Content(NamedTuple):
    """All of a referral that a prediction can depend on."""

    text: str | None = None
    needs_manual_triage: str | None = None
    attributes: Attributes | None = None
    received_at: datetime | None = None
    cancelled: bool = False

    @classmethod
    def of(cls, referral: Referral) -> Content:
        return cls(*(getattr(referral, name) for name in cls._fields))

    def as_referral(self, referral_id: str, update: Update | None = None) -> Referral:
        """Its values were checked when they came, as updates."""
        return _BLANK.model_copy(
            update={"referral_id": referral_id, "ehr_update": update, **self._asdict()}
        )

    def __repr__(self) -> str:
        return "Content()"


CANCELLED = Content(cancelled=True)


def content_of(updates: Sequence[Update], updates_of: UpdatesOf) -> Content | None:
    """None if they make no referral. They are in the order in which they came."""
    if len(updates) > MAX_UPDATES:
        return Content("", TOO_MANY)
    return _Visit.after(updates, updates_of, inherited=set()).content()


@dataclass(repr=False)
class _Visit:
    parts: dict[str, Part] = field(default_factory=dict)
    attributes: Attributes = field(default_factory=dict)
    received_at: datetime | None = None
    is_open: bool = False
    has_start: bool = False  # one of its updates is a kind that begins a visit
    is_admitted: bool = False
    is_cancelled: bool = False
    is_merged: bool = False  # into another, which takes what still comes for this one
    registrations: deque[object] = field(default_factory=lambda: deque(maxlen=_REGISTRATIONS_KEPT))

    @classmethod
    def after(
        cls,
        updates: Sequence[Update],
        updates_of: UpdatesOf,
        inherited: set[str],
        is_former: bool = False,
    ) -> _Visit:
        """Each former id is `inherited` once, so that a circle of them ends."""
        visit = cls()
        for update in _in_senders_order(updates) if updates[1:] else updates:
            if visit._is_another_patients(update):
                if is_former and visit.is_merged:  # the number that it gave up has a new patient
                    break
                visit = cls()
            for former_id in () if update.is_whole else update.former_ids:
                if former_id not in inherited and len(inherited) < MAX_FORMER_IDS:
                    inherited.add(former_id)
                    former = cls.after(
                        updates_of(former_id)[:MAX_UPDATES], updates_of, inherited, is_former=True
                    )
                    visit._inherit(former, former_id, update)
            visit._apply(update)
        return visit

    def content(self) -> Content | None:
        if self.is_cancelled or self.is_merged:
            return CANCELLED
        if not self.is_open:
            return None
        if len(parts := self.parts.values()) > MAX_PARTS:
            return Content("", TOO_MANY)
        texts = [part for part in parts if part.text]
        text = note_of(_without_drafts(texts) if texts[1:] else [part.text for part in texts])
        why_not = next((part.unread for part in parts if part.unread), None)
        if not why_not and not any(part.kind == "complaint" and part.text for part in parts):
            is_coded = any(part.kind == "code" for part in parts)
            why_not = REASON_IS_A_CODE if is_coded else None if self.has_start else START_NOT_SEEN
        if len(text) > MAX_TEXT_LENGTH:
            text, why_not = "", TOO_LONG
        attributes = dict(islice(self.attributes.items(), MAX_ATTRIBUTES))
        return Content(text, why_not, attributes, self.received_at)

    def _apply(self, update: Update) -> None:
        if update.opens == "never" and not self.is_open:
            self._take(update)  # a note may be dated before the first that we hear of its visit
            return
        if update.merged_into:
            self.is_merged = True
            return
        if update.event in ("undo", "cancel_admission", "cancel"):
            undoes_visit = update.event == "undo" and not self.is_admitted
            self.is_cancelled |= undoes_visit or update.event == "cancel"
            self.is_admitted = False
            return
        if update.event == "admit":  # a visit may also begin with one
            self.is_admitted = self.is_open
        is_new = update.event != "register" or not self._repeats_registration(update)
        changes_complaint = is_new and self._take(update)
        if update.opens == "always":
            self.is_open = self.has_start = True
        self.is_open |= any(part.text or part.unread for part in update.parts)
        # Clerical updates go on after a cancellation, and repeat what the sender still holds.
        self.is_cancelled &= not (update.opens == "always" or changes_complaint)

    def _take(self, update: Update) -> bool:
        """Return whether it brings a cancelled referral back, with words that are new."""
        is_news = self.is_cancelled and any(
            part.text and part.kind == "complaint" and self.parts.get(part.place) != part
            for part in update.parts
        )
        places = {part.place for part in update.parts}
        if self.parts and places:
            within = "" if WHOLE in places else tuple(f"{place}@" for place in places)
            gone = [name for name in self.parts if name.startswith(within) and name not in places]
            for name in gone:
                del self.parts[name]
        self.parts |= {part.place: part for part in update.parts}
        merged = self.attributes | update.attributes
        self.attributes = {name: value for name, value in merged.items() if value is not None}
        first_heard_of = None if update.is_whole else update.sent_at
        self.received_at = update.received_at or self.received_at or first_heard_of
        return is_news

    def _repeats_registration(self, update: Update) -> bool:
        """A patient is registered once, so the same again is a resend, whatever time it bears."""
        if _says(update) in self.registrations:
            return True
        self.registrations.append(_says(update))
        return False

    def _is_another_patients(self, update: Update) -> bool:
        """Its number has been used again."""
        if not (update.received_at and self.received_at):
            return False
        if update.event != "register" or _says(update) in self.registrations:
            return _are_apart(update, self.received_at)
        old, new = self.attributes, update.attributes
        is_other = any(old.get(name, new[name]) != new[name] for name in _PATIENT if name in new)
        is_stated = update.states_arrival or update.received_at != update.sent_at
        if self.is_merged:  # nobody registers a patient under a number that was taken from them
            return is_other or (is_stated and update.received_at != self.received_at)
        # A quick registration is followed by a full one, which may well correct the age and sex.
        if abs(update.received_at - self.received_at).total_seconds() <= HOUR:
            return False
        has_complaint = any(part.kind == "complaint" and part.text for part in update.parts)
        return is_stated or (is_other and has_complaint) or _are_apart(update, self.received_at)

    def _inherit(self, former: _Visit, former_id: str, update: Update) -> None:
        """Two visits that are merged may each have a complaint, and both are kept."""
        is_renumbered = not self.is_open or self.is_merged
        carried = {part.place: part for part in update.parts}
        for place, part in former.parts.items():
            takes_its_place = is_renumbered and carried.get(place, part) == part
            self.parts[place if takes_its_place else f"{former_id} {place}"] = part
        self.attributes = former.attributes | self.attributes
        self.received_at = self.received_at or former.received_at
        self.is_open |= former.is_open
        self.has_start |= former.has_start
        self.is_merged = False  # it may be getting its first number back


def _are_apart(update: Update, received_at: datetime) -> bool:
    stated = update.received_at
    return stated is not None and is_another_referral(stated.timestamp(), received_at.timestamp())


def _says(update: Update) -> object:
    return update.event, update.parts, update.attributes, update.former_ids


def _in_senders_order(updates: Sequence[Update]) -> Iterator[Update]:
    """Without resends, nor the updates of an earlier visit that had the same number."""
    latest = next((each.received_at for each in reversed(updates) if each.received_at), None)
    own = [each for each in updates if not (latest and _are_apart(each, latest))]
    first_with: dict[str, Update] = {}
    # A sender may give all its messages one control id, and an engine may restamp what it resends.
    reused = Counter(
        each.control_id
        for each in own
        if _says(first_with.setdefault(each.control_id, each)) != _says(each)
    )
    seen: dict[object, list[object]] = {}
    for _, update in sorted(zip(_places_of(own), own, strict=True), key=lambda pair: pair[0]):
        is_named = update.control_id and update.control_id not in reused
        if is_named or update.sent_at:
            same = seen.setdefault((update.control_id, None if is_named else update.sent_at), [])
            if _says(update) in same:
                continue
            same.append(_says(update))
        yield update


def _places_of(updates: Iterable[Update]) -> Iterator[tuple[float, float, bool, float]]:
    """One with no time or counter comes after all before it. Ties stay in their order."""
    last = (-math.inf, -math.inf, False, 0.0)
    for update in updates:
        counter, at = _COUNTER.fullmatch(update.control_id), update.happened_at or update.sent_at
        times = (at.timestamp(), (update.sent_at or at).timestamp()) if at else last[:2]
        number = int(counter[1]) if counter else 0.0 if at else last[3]
        place = (*times, update.event != "register", number)
        last = max(last, place)
        yield place


def _without_drafts(parts: Sequence[Part]) -> Iterator[str]:
    """A sender that repeats all its comments in each message adds its new ones to their end."""
    for number, part in enumerate(parts):
        is_comment = part.place.startswith("NTE")
        later = parts[number + 1 :] if is_comment else ()
        if not any(each.text.startswith(part.text + "\n") for each in later):
            yield part.text
