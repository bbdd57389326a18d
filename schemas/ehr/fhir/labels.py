"""The labels that Tasks, Observations and Encounters give at the site's `fhir_label`."""

import math
from datetime import datetime
from functools import partial
from typing import Any

from schemas.echo import has_statement
from schemas.ehr.fhir.elements import dig, dig_each, first_time, is_our_result, text_at
from schemas.ehr.fhir.ids import id_of, is_by_address, token_of
from schemas.ehr.fhir.path import label_values, plain_value
from schemas.ehr.fhir.resources import ENCOUNTER, REQUEST, Resource, address_in, kind_in
from schemas.ehr.fhir.roles import Roles
from schemas.ehr.mapping import EhrMapping
from schemas.errors import InputError
from schemas.referrals import Label
from schemas.scale import fold

_LABEL_WITHDRAWN = ("entered-in-error", "cancelled")
_LABEL_CORRECTED = ("amended", "corrected")
_EFFECTIVE = ("effectiveDateTime", "effectiveInstant", "effectivePeriod.start")


def labels_in(
    resource: Resource, mapping: EhrMapping, roles: Roles, lost: list[str]
) -> list[Label]:
    if not (values := label_values(mapping.fhir_label, resource)):
        return []
    if is_our_result(resource.fields) or has_statement(str(values)):
        return []
    withdrawn = resource.status in _LABEL_WITHDRAWN
    if resource.is_modified and not withdrawn:
        lost.append("a label has an unknown modifierExtension or implicitRules")
        return []
    labelled = partial(Label.checked, label=None if withdrawn else _class_of(values[-1], mapping))
    time = partial(first_time, resource.fields, zone=mapping.zone, lost=lost)
    if resource.kind == ENCOUNTER:
        if withdrawn or resource.container or roles.why_left_out(resource):
            return []
        at = sent_at(resource, mapping, [])
        return [labelled(referral_id=id_of(resource, mapping), labelled_at=at, is_acuity=True)]

    pointers = dig_each(resource.fields, "focus", "basedOn")
    ids = [_id_behind(each, REQUEST, resource, mapping, roles) for each in pointers]
    if any(ids) or resource.kind == "Task":
        at = None if withdrawn else time("lastModified", "issued", *_EFFECTIVE)
        return [labelled(referral_id=id_, labelled_at=at) for id_ in dict.fromkeys(ids) if id_]

    visit = _id_behind(resource.fields.get("encounter"), ENCOUNTER, resource, mapping, roles)
    if not visit:
        return []
    # A correction keeps the time of the assessment, and so can name the acuity that it replaces.
    assessed = time(*_EFFECTIVE)
    if not withdrawn and resource.status not in _LABEL_CORRECTED:
        return [labelled(referral_id=visit, labelled_at=assessed or time("issued"), is_acuity=True)]
    changes = (time("meta.lastUpdated"), None if withdrawn else time("issued"))
    at = max((each for each in changes if each and (not assessed or each > assessed)), default=None)
    return [labelled(referral_id=visit, labelled_at=at, corrects_acuity_at=assessed)]


def sent_at(resource: Resource, mapping: EhrMapping, lost: list[str]) -> datetime | None:
    """This version's place in its sender's order."""
    own = first_time(resource.fields, "meta.lastUpdated", zone=mapping.zone, lost=lost)
    if own or resource.scope.bundle is None:
        return own
    return first_time(resource.scope.bundle, "timestamp", zone=mapping.zone, lost=lost)


def _class_of(value: Any, mapping: EhrMapping) -> Any:
    listed = set(map(fold, mapping.label_codes))
    codes = dig_each(value, "coding.code", "concept.coding.code")
    code = next((each for each in codes if fold(str(each)) in listed), plain_value(value))
    if isinstance(code, bool) or (isinstance(code, float) and not math.isfinite(code)):
        return code  # which a label refuses
    return mapping.class_of(str(code))


def _id_behind(
    pointer: Any, kind: str, resource: Resource, mapping: EhrMapping, roles: Roles
) -> str | None:
    """None if it points to something other than a referral of that kind."""
    if target := resource.resolve(pointer, kind):
        if target.kind != kind:
            return None
        is_other = roles.is_order(target) if kind == REQUEST else roles.why_left_out(target)
        return None if is_other else id_of(target, mapping)
    _, has_address, number = address_in(pointer).rpartition(f"{kind}/")
    is_of_kind = bool(has_address or (kind == ENCOUNTER and number))
    if not is_of_kind and (number or kind_in(pointer) not in ("", kind)):
        return None
    if is_by_address(mapping) and has_address:
        return f"{kind}/{number}"
    identifiers = dig(pointer, "identifier")
    makes_the_id = mapping.fhir_id or text_at(identifiers, "system")
    if identifiers and makes_the_id and not is_by_address(mapping):
        return token_of(identifiers[0])
    if not is_of_kind and not identifiers:
        return None
    raise InputError(
        f"its label cannot be matched to a referral's id; send the {kind} with it, or point by "
        'an identifier with a system, or point by reference and set fhir_id to "id"'
    )
