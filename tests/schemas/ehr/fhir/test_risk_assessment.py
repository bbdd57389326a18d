import json

import pytest
from fhir.resources import riskassessment as r5
from fhir.resources.R4B import riskassessment as r4b

from schemas import Prediction
from schemas.ehr import EhrMapping, read_record
from schemas.ehr.fhir.risk_assessment import links_in, risk_assessment
from schemas.ehr.suggestion import Suggestion

ANSWER = {
    "referral_id": "urn:oid:1.2|77",
    "model_version": "m1",
    "probabilities": {"urgent": 0.3, "routine": 0.7},
    "predicted": "routine",
    "suggested": "urgent",
    "revised_at": "2025-03-03T14:30:00Z",
}
REQUEST = {
    "resourceType": "ServiceRequest",
    "id": "r1",
    "identifier": [{"system": "urn:oid:1.2", "value": "77"}],
    "status": "active",
    "intent": "order",
    "subject": {"reference": "Patient/p1", "display": "SURNAME"},
    "reasonCode": [{"text": "cough"}],
}


def assessment(links=None, **changes):
    return risk_assessment(Suggestion.of(Prediction(**ANSWER | changes)), links or {})


@pytest.mark.parametrize(
    ("changes", "state", "first"),
    [
        ({}, "suggested", "urgent"),
        ({"blind": True}, "blind", None),
        ({"probabilities": None, "needs_manual_triage": "empty"}, "needs-manual-triage", None),
        ({"probabilities": None, "cancelled": True}, "cancelled", None),
    ],
)
def test_it_is_valid_in_both_releases_and_shows_only_what_may_be_shown(changes, state, first):
    made = assessment(**changes)
    for release in (r4b, r5):
        release.RiskAssessment.model_validate(made)
    assert made["meta"]["tag"][0]["code"] == state
    assert ("urgent" in json.dumps(made)) == bool(first)
    assert next((each["outcome"]["text"] for each in made.get("prediction", ())), None) == first


def test_it_points_to_the_senders_patient_and_request():
    links = links_in(json.dumps(REQUEST).encode(), ANSWER["referral_id"], EhrMapping())
    made = r4b.RiskAssessment.model_validate(assessment(links))
    assert (made.subject.reference, made.subject.display) == ("Patient/p1", None)
    assert (made.basedOn.reference, made.basedOn.identifier.value) == ("ServiceRequest/r1", "77")


def test_one_that_comes_back_is_neither_text_nor_label_nor_a_doubt():
    ours = assessment() | {"id": "a"}
    observation = {
        "resourceType": "Observation",
        "id": "b",
        "status": "preliminary",
        "code": ours["code"],
        "basedOn": [{"reference": "#"}],
        "valueString": "urgent",
    }
    cited = {"supportingInfo": [{"reference": "#a"}, {"reference": "#b"}], "note": ours["note"]}
    request = REQUEST | cited | {"contained": [ours, observation]}
    intake = read_record(json.dumps(request).encode(), EhrMapping(fhir_label="Observation.value"))
    assert [(each.text, each.needs_manual_triage) for each in intake.messages] == [("cough", None)]
