"""The API's OpenAPI document, and the limits that it states."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from schemas import Label, Referral
from schemas.ehr.suggestion import Suggestion
from schemas.limits import MAX_ID_LENGTH, MAX_RECORD_BYTES
from streams.api.responses import (
    FHIR_TYPE,
    JSON_TYPE,
    LEFT_OUT_HEADER,
    PROBLEM_TYPE,
    Pending,
    Problem,
    StoredLabels,
)

ANSWER_SECONDS = 3
MAX_REQUESTS = 1_000  # all that 300 a second would bring if each had to wait
RECORD_PATTERN = r"^[0-9]{1,9}-[0-9]{1,18}$"

_TEXT = {"schema": {"type": "string"}}
_REFUSALS = {
    "400": "It cannot be read, and nothing of it was stored. Sending it again will not help.",
    "401": "The token is missing or wrong.",
    "429": f"Over {MAX_REQUESTS:,} requests are under way. Send it again.",
}
_BODY_REFUSALS = _REFUSALS | {
    "408": "The body came too slowly.",
    "413": f"The body is over {MAX_RECORD_BYTES:,} bytes, or more than the topic takes.",
    "503": "Kafka has not taken it. Send it again; a repeat does no harm.",
}


def openapi() -> dict[str, Any]:
    taken, given = (Referral, Label), (Suggestion, Pending, StoredLabels, Problem)
    _, definitions = models_json_schema(
        [(kind, "validation") for kind in (*taken, *given)],
        ref_template="#/components/schemas/{model}",
    )
    slow = f"No answer came in {ANSWER_SECONDS} seconds, or the body has several referrals."
    answers = {
        "200": _response(
            "The prediction, as a clinician may see it.", Suggestion, "RiskAssessment"
        ),
        "202": _response(slow, Pending) | {"headers": {"Location": _TEXT | {"required": True}}},
    }
    nothing = {
        "description": "The message is sound, but there is no referral to answer for.",
        "headers": {LEFT_OUT_HEADER: _TEXT},
    }
    post_referral = {
        "operationId": "postReferral",
        "summary": "Send a referral or an update, and get its prediction.",
        "requestBody": _body(
            Referral, {"referral_id": "R1", "text": "Crushing chest pain at rest"}
        ),
        "responses": answers | {"204": nothing} | _refusals(_BODY_REFUSALS),
    }
    post_label = {
        "operationId": "postLabel",
        "summary": "Send the clinician's decision.",
        "requestBody": _body(Label, {"referral_id": "R1", "label": "urgent"}),
        "responses": {"200": _response("Kafka has it.", StoredLabels)} | _refusals(_BODY_REFUSALS),
    }
    an_id = {"type": "string", "minLength": 1, "maxLength": MAX_ID_LENGTH}
    get_prediction = {
        "operationId": "getPrediction",
        "summary": "Get a referral's latest prediction.",
        "parameters": [
            {
                "name": "referral_id",
                "in": "path",
                "required": True,
                "schema": an_id,
                "example": "R1",
            },
            _query(
                "record", "From a 202's Location: the revision to wait for.", pattern=RECORD_PATTERN
            ),
            _query("_format", "`fhir` for a RiskAssessment. Accept may ask for one too."),
        ],
        "responses": answers | _refusals(_REFUSALS | {"404": "It has no recent prediction."}),
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Triagewatch",
            "version": "1",
            "description": "Triage suggestions, for a clinician to review.",
        },
        "security": [{"token": []}],
        "paths": {
            "/referrals": {"post": post_referral},
            "/labels": {"post": post_label},
            "/predictions/{referral_id}": {"get": get_prediction},
        },
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _ours(kind: type[BaseModel]) -> dict[str, Any]:
    return {"schema": {"$ref": f"#/components/schemas/{kind.__name__}"}}


def _fhir(**resource_type: object) -> dict[str, Any]:
    properties = {"resourceType": {"type": "string", **resource_type}}
    return {"schema": {"type": "object", "required": ["resourceType"], "properties": properties}}


def _body(kind: type[BaseModel], example: dict[str, str]) -> dict[str, Any]:
    content = {
        JSON_TYPE: _ours(kind) | {"example": example},
        FHIR_TYPE: _fhir(),
        "text/plain": _TEXT,
    }
    description = "Our JSON, FHIR or HL7 v2. The content decides which, and not its Content-Type."
    return {"required": True, "description": description, "content": content}


def _response(
    description: str, kind: type[BaseModel], resource: str = "OperationOutcome"
) -> dict[str, Any]:
    ours = PROBLEM_TYPE if kind is Problem else JSON_TYPE
    return {
        "description": description,
        "content": {ours: _ours(kind), FHIR_TYPE: _fhir(const=resource)},
    }


def _refusals(descriptions: dict[str, str]) -> dict[str, Any]:
    return {status: _response(text, Problem) for status, text in descriptions.items()}


def _query(name: str, description: str, **schema: object) -> dict[str, Any]:
    return {
        "name": name,
        "in": "query",
        "description": description,
        "schema": {"type": "string", **schema},
    }
