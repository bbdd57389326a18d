"""What an HL7 v2 message says about a referral and its label."""

import re
from collections.abc import Sized
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from schemas.echo import APPLICATION
from schemas.ehr.hl7.attributes import demographics_in, named_attributes_in
from schemas.ehr.hl7.errors import Condition, Hl7Error
from schemas.ehr.hl7.events import Meaning, is_about_a_visit, meaning_of
from schemas.ehr.hl7.labels import UNREAD_ACUITY, acuities, latest_label, triages_in
from schemas.ehr.hl7.message import NULL, Hl7Message, escaped, split_messages
from schemas.ehr.hl7.parts import parts_in
from schemas.ehr.intake import Intake
from schemas.ehr.mapping import EhrMapping, Place
from schemas.errors import InputError
from schemas.limits import MAX_ID_LENGTH
from schemas.referrals import Label, Referral
from schemas.updates import MAX_FIELD_LENGTH, Update

NOT_PRODUCTION = "it is a training or test message (MSH-11); see hl7_processing_ids"
ECHO = "it is our own result, come back"
NO_USE = "its type or event has no bearing on a referral, and it has no label"

REFERRAL_NUMBER, VISIT_NUMBER, FORMER_VISIT = Place("RF1", 6), Place("PV1", 19), Place("MRG", 5)
PATIENT_NUMBERS = Place("PID", 3)
SENT_AT, HAPPENED_AT, ARRIVED_AT = Place("MSH", 7), Place("EVN", 2), Place("PV1", 44)
_PRECISIONS = {8: timedelta(days=1), 10: timedelta(hours=1), 12: timedelta(minutes=1)}  # by digits
_RENUMBERING = ("A42", "A50")  # visits are merged, or one gets another number
_AHEAD = timedelta(days=1)  # more than a time zone explains, so a slip that would outrank the rest


def read_hl7(content: bytes, mapping: EhrMapping, encoding: str | None = None) -> Intake:
    intake, messages = Intake(), split_messages(content)
    for number, each in enumerate(messages, start=1):
        with intake.noting_faults(f"message {number}" if len(messages) > 1 else None):
            read_message(Hl7Message(each, encoding), mapping, intake)
    return intake


def read_message(message: Hl7Message, mapping: EhrMapping, intake: Intake) -> None:
    if (message.header.value(11).upper() or "P") not in mapping.hl7_processing_ids:
        intake.passed_over.append(NOT_PRODUCTION)
    elif message.kind == "ORU" and message.header.value(3).upper() == APPLICATION:
        intake.passed_over.append(ECHO)
    elif found := [m for own in message.by_patient() for m in _Reading(own, mapping).messages()]:
        intake.messages += found
        intake.lost += dict.fromkeys(message.lost)
    else:
        intake.passed_over.append(NO_USE)
        intake.lost += [UNREAD_ACUITY] * (UNREAD_ACUITY in message.lost)


def hl7_ids(content: bytes, mapping: EhrMapping) -> set[str]:
    """Those that it may be about, without the cost of reading it."""
    ids = set[str]()
    for each in split_messages(content):
        with suppress(InputError):
            for own in Hl7Message(each).by_patient():
                reading = _Reading(own, mapping)
                ids.update(map(str.strip, (reading.referral_id(), *reading.former_ids())))
    return ids


class _Reading:
    def __init__(self, message: Hl7Message, mapping: EhrMapping) -> None:
        self._message, self._mapping = message, mapping
        self._is_visit = is_about_a_visit(message)
        by_referral = message.kind == "REF" or (message.kind != "ADT" and "RF1" in message.by_name)
        self._id_place = mapping.id_place or (REFERRAL_NUMBER if by_referral else VISIT_NUMBER)
        self._number = message.value(self._id_place)

    def messages(self) -> list[Referral | Label]:
        meaning = meaning_of(self._message, self._mapping)
        triages = list(triages_in(self._message, self._mapping))
        if not (meaning or triages) or not (self._number or self._needs_an_id(meaning, triages)):
            return []
        referral_id, sent_at = self.referral_id(), self._past_time(SENT_AT)
        found: list[Referral | Label] = []
        if meaning and (update := self._update(meaning, sent_at)):
            for former_id in update.former_ids:
                found.append(Referral.from_update(former_id, update.as_merger_into(referral_id)))
            found.append(Referral.from_update(referral_id, update))
        if triages and not (meaning and meaning.event in ("cancel", "undo")):
            found += (acuities if self._is_visit else latest_label)(triages, referral_id, sent_at)
        return found

    def referral_id(self) -> str:
        if not self._number:
            reason = "the id is empty; the setting hl7_id can name another field"
            raise Hl7Error(Condition.REQUIRED_FIELD_MISSING, reason, self._id_place)
        return self._id_at(self._id_place, self._number)

    def former_ids(self) -> list[str]:
        if self._message.event not in _RENUMBERING or self._id_place[:2] != VISIT_NUMBER[:2]:
            return []
        place = FORMER_VISIT._replace(component=self._id_place.component)
        number = self._message.value(place)
        return [self._id_at(place, number)] if number and number != self._number else []

    def _needs_an_id(self, meaning: Meaning | None, triages: Sized) -> bool:
        """Most events about a person, and most results, have no visit number and need none."""
        if self._message.kind != "ADT" or meaning is None:
            return bool(triages) or self._message.kind == "REF"
        is_ours = meaning.opens == "with_text" and self._message.event in ("A08", "A11")
        return is_ours or meaning.opens == "always"

    def _id_at(self, place: Place, number: str) -> str:
        """The sender, the authority that gave the number, and the number."""
        senders = [self._message.first_of(each, 1, 2) for each in self._mapping.sender_places]
        is_visit_number = place.segment in ("PV1", "MRG")  # a CX, where the others are EIs
        authority = (
            ""
            if place.component
            else self._message.first_of(place, *((4,) if is_visit_number else (2, 3)))
        )
        parts = [*senders, *([authority] if authority else []), number]
        return "/".join([part.replace("%", "%25").replace("/", "%2F") for part in parts])

    def _update(self, meaning: Meaning, sent_at: datetime | None) -> Update | None:
        """None for a result or a document that has nothing for us."""
        message, mapping, fields = self._message, self._mapping, dict[str, object]()
        if meaning.reads != "nothing":
            parts = parts_in(message, mapping, is_first=meaning.opens == "always")
            if meaning.reads == "reasons":
                parts = tuple(
                    p for p in parts if p.kind == "complaint" and not p.place.startswith("ED")
                )
            named = named_attributes_in(message, mapping)
            if not (parts or named or message.kind in ("ADT", "REF")):
                return None
            arrived_at = self._is_visit and message.time(ARRIVED_AT, mapping.zone)
            received_at = arrived_at or (sent_at if meaning.event == "register" else None)
            fields = {
                "received_at": received_at,
                "states_arrival": bool(arrived_at),
                "parts": parts,
                "attributes": demographics_in(message, mapping, received_at or sent_at) | named,
                "former_ids": self.former_ids(),
                "filing": self._filing(),
                "patient_number": self._patient_number(),
            }
        return Update.model_validate(
            {
                "event": meaning.event,
                "opens": meaning.opens,
                "sent_at": sent_at,
                "happened_at": self._happened_at(sent_at),
                "control_id": message.header.value(10)[:MAX_ID_LENGTH],
                **fields,
            }
        )

    def _filing(self) -> dict[str, object]:
        message, place = self._message, self._id_place
        segment = next(each for each in message.having(place) if each.at(place) == self._number)
        number = "" if place.component else segment.rewritten(place.field)
        application, facility = (_if_short(message.header.rewritten(field)) for field in (3, 4))
        return {
            "application": application,
            "facility": facility,
            "number": _if_short(number) or escaped(self._number)[:MAX_FIELD_LENGTH],
            "visit_field": place.field if place.segment == "PV1" else None,
        }

    def _patient_number(self) -> str | None:
        """The medical record number, or else the first."""
        segments = self._mapping.results_patient_number and self._message.having(PATIENT_NUMBERS)
        if not segments:
            return None
        field = PATIENT_NUMBERS.field
        given = [segments[0].rewritten(field, n) for n in range(len(segments[0].repeats(field)))]
        numbers = [each for each in given if _if_short(each).partition("^")[0] not in ("", NULL)]
        return min(numbers, key=lambda each: each.split("^")[4:5] != ["MR"], default=None)

    def _happened_at(self, sent_at: datetime | None) -> datetime | None:
        """If it gives only the day or the minute, it was as late in that as it can have been."""
        if (time := self._past_time(HAPPENED_AT)) is None or sent_at is None:
            return time
        digits = len(re.split("[-+.Z]", self._message.value(HAPPENED_AT))[0])
        if digits < min(_PRECISIONS):
            return None
        unit = _PRECISIONS.get(digits)
        return min(sent_at, time + unit - timedelta.resolution) if unit else time

    def _past_time(self, place: Place) -> datetime | None:
        time = self._message.time(place, self._mapping.zone)
        if time and time > datetime.now(UTC) + _AHEAD:
            self._message.lost.append(f"{place}: a time in the future")
            return None
        return time


def _if_short(field: str) -> str:
    return field if len(field) <= MAX_FIELD_LENGTH else ""
