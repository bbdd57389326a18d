"""The referrals and labels among FHIR resources. docs/fhir.md has the mapping."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from dateutil.parser import isoparse

from schemas.base import Attributes
from schemas.ehr.fhir.elements import dig_each, first_time, text_at
from schemas.ehr.fhir.ids import former_ids_of, id_of, visit_id_in
from schemas.ehr.fhir.labels import labels_in, sent_at
from schemas.ehr.fhir.path import LABEL_BEARERS, plain_value, select
from schemas.ehr.fhir.resources import ENCOUNTER, REQUEST, Resource
from schemas.ehr.fhir.roles import MERE_CONTEXT, Roles, is_cancelled, is_lone_note
from schemas.ehr.fhir.text.reader import TextReader
from schemas.ehr.intake import Intake, NothingToReadError, age_at
from schemas.ehr.mapping import EhrMapping
from schemas.errors import InputError
from schemas.limits import MAX_ATTRIBUTE_LENGTH, MAX_ID_LENGTH
from schemas.referrals import Referral
from schemas.updates import Update

NO_VISIT = "a complaint or triage note came without its Encounter, and does not give that one's id"

_RECEIVED_AT = {REQUEST: ("authoredOn",), ENCOUNTER: ("period.start", "actualPeriod.start")}
_SITES = {
    REQUEST: ("requester", "locationReference", "location.reference", "performer"),
    ENCOUNTER: ("serviceProvider", "location.location"),
}
_BARS_CATEGORIES = "https://fhir.nhs.uk/CodeSystem/message-category-servicerequest"
_SEXES = {"female": "F", "male": "M", "other": "O", "unknown": "U"}  # as HL7 v2 has them


def read_fhir(resources: Sequence[Resource], mapping: EhrMapping, room: float = math.inf) -> Intake:
    """`room` is for all the text, which references could make far larger than the resources."""
    intake, roles, has_context = Intake(), Roles(mapping.fhir_label), False
    reader = TextReader(mapping, intake.lost, room)
    for number, resource in enumerate(resources, start=1):
        place = f"resource {number}" if len(resources) > 1 else None
        if resource.kind in (REQUEST, ENCOUNTER):
            with intake.noting_faults(place):
                if not (cause := roles.why_left_out(resource)):
                    intake.messages.append(_version(resource, reader, mapping, intake.lost))
                elif cause == MERE_CONTEXT:
                    has_context = True
                else:
                    intake.passed_over.append(cause)
        for each in (resource, *resource.contained) if mapping.fhir_label else ():
            if each.kind in LABEL_BEARERS:
                with intake.noting_faults(place):
                    intake.messages += labels_in(each, mapping, roles, intake.lost)
    for note in resources:
        with intake.noting_faults(None):
            if is_lone_note(note) and not reader.has_read(note):
                _add_note(note, reader, mapping, intake)
    if intake.messages or intake.faults or intake.passed_over:
        return intake
    if has_context:
        intake.passed_over.append(MERE_CONTEXT)
    elif mapping.fhir_label and any(each.kind in LABEL_BEARERS for each in resources):
        intake.passed_over.append("it has nothing at fhir_label that is about a referral")
    else:
        intake.faults.append(
            NothingToReadError(
                f"it has no {REQUEST} or {ENCOUNTER}; a Task or Observation is read only if "
                "fhir_label is set"
            )
        )
    return intake


def fhir_ids(resources: Sequence[Resource], mapping: EhrMapping) -> set[str]:
    """Of all that `read_fhir` may give, without reading any text."""
    ids, roles = set(), Roles(mapping.fhir_label)
    for resource in resources:
        with suppress(Exception):  # `read_fhir` reports it
            if resource.kind in (REQUEST, ENCOUNTER) and not roles.why_left_out(resource):
                ids.add(id_of(resource, mapping).strip())
            elif is_lone_note(resource):
                ids.add(visit_id_in(resource, mapping).strip())
    return {each for each in ids if 0 < len(each) <= MAX_ID_LENGTH}


def _version(
    resource: Resource, reader: TextReader, mapping: EhrMapping, lost: list[str]
) -> Referral:
    referral_id = id_of(resource, mapping)
    version = sent_at(resource, mapping, lost), former_ids_of(resource, referral_id, mapping)
    more: dict[str, object] = {"control_id": str(resource.version or "")}
    if is_cancelled(resource):
        referral = Referral.checked(referral_id=referral_id, cancelled=True)
    else:
        text, unread, parts = reader.read(resource)
        paths = _RECEIVED_AT[resource.kind]
        received_at = first_time(resource.fields, *paths, zone=mapping.zone, lost=lost)
        referral = Referral.checked(
            referral_id=referral_id,
            text=text,
            needs_manual_triage=unread,
            received_at=received_at,
            attributes=_attributes(resource, received_at, mapping, lost),
        )
        if parts:  # an Encounter is sent at each change of status, and often without its complaint
            more["parts"] = parts
    update = referral.as_version(*version).model_copy(update=more)
    return referral.model_copy(update={"ehr_update": update})


def _add_note(note: Resource, reader: TextReader, mapping: EhrMapping, intake: Intake) -> None:
    """It opens no referral, for only its Encounter can say that the visit is an emergency."""
    if not (visit_id := visit_id_in(note, mapping)):
        intake.passed_over.append(NO_VISIT)
        return
    # Its versionId does not count the visit's versions, and so is no control id.
    at = sent_at(note, mapping, intake.lost)
    update = Update(opens="never", sent_at=at, parts=(reader.read_note(note),))
    intake.messages.append(Referral.from_update(visit_id, update))


def _attributes(
    referral: Resource, received_at: datetime | None, mapping: EhrMapping, lost: list[str]
) -> Attributes:
    found: Attributes = {}
    patient = referral.resolve(referral.fields.get("subject"), "Patient")
    if patient and patient.kind == "Patient":
        try:
            if born := text_at(patient.fields, "birthDate"):
                found["age"] = age_at(received_at or datetime.now(UTC), isoparse(born))
        except ValueError, OverflowError:
            lost.append("birthDate is not a date")
        found["sex"] = _SEXES.get(text_at(patient.fields, "gender"))
    found["site"] = _site_of(referral)
    for name, path in mapping.fhir_attributes.items():
        try:
            found[name] = next(map(plain_value, select(path, referral)), None)
        except InputError:
            lost.append("a path of fhir_attributes fails")
    attributes: Attributes = {}
    for name, value in found.items():
        if isinstance(value, str) and len(value) > MAX_ATTRIBUTE_LENGTH:
            lost.append("an attribute is too long")
        elif isinstance(value, float) and not math.isfinite(value):
            lost.append("an attribute is not a finite number")
        elif value not in (None, ""):
            attributes[name] = value
    return attributes


def _site_of(referral: Resource) -> str:
    if not (references := dig_each(referral.fields, *_SITES[referral.kind])):
        return ""
    # In the NHS's Booking and Referral Standard, the Location is where the patient is.
    is_bars = _BARS_CATEGORIES in dig_each(referral.fields, "category.coding.system")
    kinds = ("Organization",) if is_bars else ("Organization", "Location")
    sites = (referral.resolve(each, "Organization") for each in references)
    return text_at([site.fields for site in sites if site and site.kind in kinds], "name")
