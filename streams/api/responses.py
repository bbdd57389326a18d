"""What the API answers, in our JSON or in FHIR."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import quote

from aiohttp.web import Response
from pydantic import BaseModel, Field

from schemas.ehr.fhir.elements import Json
from schemas.ehr.fhir.risk_assessment import operation_outcome, risk_assessment
from schemas.ehr.suggestion import Suggestion
from streams.api.prediction_tail import RecordPlace

JSON_TYPE, FHIR_TYPE, PROBLEM_TYPE = (
    "application/json",
    "application/fhir+json",
    "application/problem+json",
)
LEFT_OUT_HEADER = "Triagewatch-Left-Out"

_ISSUE_TYPES = {
    401: "login",
    404: "not-found",
    405: "not-supported",
    408: "timeout",
    413: "too-long",
    429: "throttled",
    500: "exception",
    503: "transient",
}


class Problem(BaseModel):
    """Why a request was refused, as in RFC 9457."""

    title: str
    status: int
    detail: str


class Awaited(BaseModel):
    referral_id: str
    location: str = Field(description="Where to ask again.")


class Pending(BaseModel):
    """Kafka has the referrals, and their predictions are to come."""

    referrals: list[Awaited]


class StoredLabels(BaseModel):
    labels: int = Field(
        description="How many Kafka has taken. A repeat or a re-triage is left out."
    )


@dataclass
class Responder:
    is_fhir: bool = False
    links: Json = field(default_factory=dict)

    def suggestion(self, suggestion: Suggestion) -> Response:
        if self.is_fhir:
            return _respond(200, risk_assessment(suggestion, self.links))
        return _respond(200, suggestion)

    def pending(self, places: Mapping[str, RecordPlace | None]) -> Response:
        awaited = [
            Awaited(referral_id=id_, location=self._location(id_, at)) for id_, at in places.items()
        ]
        headers = {"Location": awaited[0].location, "Retry-After": "1"}
        if self.is_fhir:
            texts = [f"Ask again at {each.location}" for each in awaited]
            return _respond(202, operation_outcome("information", "informational", *texts), headers)
        return _respond(202, Pending(referrals=awaited), headers)

    def labels(self, count: int) -> Response:
        if self.is_fhir:
            return _respond(
                200, operation_outcome("information", "informational", f"Labels stored: {count}")
            )
        return _respond(200, StoredLabels(labels=count))

    def nothing(self, why: str) -> Response:
        return Response(status=204, headers={LEFT_OUT_HEADER: why})

    def refusal(
        self, status: int, detail: str, headers: Mapping[str, str] | None = None
    ) -> Response:
        if self.is_fhir:
            outcome = operation_outcome("error", _ISSUE_TYPES.get(status, "invalid"), detail)
            return _respond(status, outcome, headers)
        return _respond(
            status, Problem(title=HTTPStatus(status).phrase, status=status, detail=detail), headers
        )

    def _location(self, referral_id: str, place: RecordPlace | None) -> str:
        """It names the record, so that no server answers with an earlier revision's prediction."""
        query = [f"record={place.partition}-{place.offset}"] if place else []
        query += ["_format=fhir"] * self.is_fhir
        return f"/predictions/{quote(referral_id, safe='')}?{'&'.join(query)}".removesuffix("?")


def _respond(
    status: int, body: BaseModel | Json, headers: Mapping[str, str] | None = None
) -> Response:
    if isinstance(body, BaseModel):
        text, kind = body.model_dump_json(), PROBLEM_TYPE if status >= 400 else JSON_TYPE
    else:
        text, kind = json.dumps(body), FHIR_TYPE
    return Response(
        status=status,
        text=text,
        content_type=kind,
        headers={"Cache-Control": "no-store", **(headers or {})},
    )
