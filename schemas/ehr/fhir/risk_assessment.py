"""A suggestion as a RiskAssessment, which is the same in R4 and R5."""

from contextlib import suppress

from schemas.echo import FHIR_SYSTEM, LEVEL_CODE
from schemas.ehr.fhir.elements import Json, dig, text_at
from schemas.ehr.fhir.ids import id_of
from schemas.ehr.fhir.resources import ENCOUNTER, REQUEST, Resource, resources_in
from schemas.ehr.mapping import EhrMapping
from schemas.ehr.suggestion import Suggestion
from schemas.errors import InputError

_NOT_KEPT = {
    "display": "The patient of the referral",
    "extension": [
        {"url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason", "valueCode": "masked"}
    ],
}


def links_in(content: bytes, referral_id: str, mapping: EhrMapping) -> Json:
    """The patient and the request or visit, as the sender named them. We keep neither."""
    for resource in resources_in(content):
        with suppress(InputError):
            if resource.kind in (REQUEST, ENCOUNTER) and id_of(resource, mapping) == referral_id:
                subject = resource.fields.get("subject")
                patient = resource.resolve(subject, "Patient")
                link = "basedOn" if resource.kind == REQUEST else "encounter"
                links = {"subject": _reference_to(patient, subject), link: _reference_to(resource)}
                return {name: reference for name, reference in links.items() if reference}
    return {}


def risk_assessment(suggestion: Suggestion, links: Json) -> Json:
    """The level to show is its first prediction."""
    system, number = suggestion.identifier
    identifier = {"system": system, "value": number} if system else {"value": number}
    chances = suggestion.probabilities or {}
    predictions = [
        {"outcome": {"text": name}, "probabilityDecimal": round(chances[name], 6)}
        for name in sorted(chances, key=lambda name: (name != suggestion.level, -chances[name]))
    ]
    assessment = {
        "resourceType": "RiskAssessment",
        "meta": {"tag": [{"system": FHIR_SYSTEM, "code": _state_of(suggestion)}]},
        "identifier": [{"system": FHIR_SYSTEM, "value": suggestion.referral_id}],
        "status": "cancelled" if suggestion.cancelled else "preliminary",
        "method": {"text": f"Machine learning, model {suggestion.model_version or 'none'}"},
        "code": {"coding": [{"system": FHIR_SYSTEM, "code": LEVEL_CODE}]},
        "subject": _NOT_KEPT,
        "basedOn": None if "encounter" in links else {"identifier": identifier},
        "occurrenceDateTime": suggestion.revised_at and suggestion.revised_at.isoformat(),
        "performer": {"display": "Triagewatch"},
        "prediction": predictions,
        "note": [{"text": suggestion.headline}, {"text": suggestion.detail}],
    }
    return {name: value for name, value in (assessment | links).items() if value}


def operation_outcome(severity: str, code: str, *texts: str) -> Json:
    issues = [{"severity": severity, "code": code, "diagnostics": text} for text in texts]
    return {"resourceType": "OperationOutcome", "issue": issues}


def _state_of(suggestion: Suggestion) -> str:
    if suggestion.level or suggestion.cancelled:
        return "suggested" if suggestion.level else "cancelled"
    return "needs-manual-triage" if suggestion.needs_manual_triage else "blind"


def _reference_to(resource: Resource | None, given: object = None) -> Json:
    """One that holds outside the Bundle that it came in."""
    address = text_at(given, "reference")
    if not address or address.startswith(("#", "urn:")):
        address = resource.address if resource and not resource.container else ""
    holder = resource.fields if resource else given
    first = next(iter(dig(holder, "identifier")), None)
    identifier = {name: own for name in ("system", "value") if (own := text_at(first, name))}
    reference = {"reference": address, "identifier": identifier}
    return {name: value for name, value in reference.items() if value}
