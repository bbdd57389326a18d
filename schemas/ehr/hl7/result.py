"""A suggestion as an ORU^R01 of version 2.5. docs/results.md shows one."""

from datetime import UTC, datetime
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from schemas.echo import APPLICATION, CODING_SYSTEM, DETAIL_CODE, LEVEL_CODE, NAME
from schemas.ehr.hl7.message import escaped
from schemas.ehr.suggestion import Suggestion
from schemas.updates import Filing

NO_LEVEL = "MANUAL"
CONTROL_ID_LENGTH = 20  # the most that MSH-10 takes

_PRELIMINARY = "P"  # no clinician has verified it
_LEVEL = f"{LEVEL_CODE}^{NAME}^{CODING_SYSTEM}"
_DETAIL = f"{DETAIL_CODE}^{NAME}^{CODING_SYSTEM}"
_METHOD = f"ML^Machine learning^{CODING_SYSTEM}"


class Result(NamedTuple):
    control_id: str
    content: bytes


def control_id_of(suggestion: Suggestion) -> str:
    """The same after a retry or a crash, whose other batch may move a probability a little."""
    said = suggestion.model_dump_json(exclude={"probabilities"})
    return _digest(said)


def result_of(
    suggestion: Suggestion,
    filing: Filing | None,
    patient_number: str | None,
    made_at: datetime,
    processing_id: str,
) -> Result:
    """With no `filing`, the referral did not come as HL7 v2, and its id is the sender's own."""
    control_id, at = control_id_of(suggestion), f"{made_at.astimezone(UTC):%Y%m%d%H%M%S%z}"
    number = filing.number if filing else _number_of(*suggestion.identifier)
    visit_field = filing and filing.visit_field
    # With one filler's number, a referral's later result replaces its earlier one.
    order = {
        2: "" if visit_field else number,
        3: f"{_digest(suggestion.referral_id)}^{APPLICATION}",
    }
    level = (
        f"{escaped(suggestion.level or NO_LEVEL)}^{escaped(suggestion.headline)}^{CODING_SYSTEM}"
    )
    device = f"{escaped(suggestion.model_version or 'none')}^{APPLICATION}"
    observed = {11: _PRELIMINARY, 14: at, 17: _METHOD, 18: device}
    header = {
        2: "^~\\&",
        3: APPLICATION,
        5: filing.application if filing else "",
        6: filing.facility if filing else "",
        7: at,
        9: "ORU^R01^ORU_R01",
        10: control_id,
        11: processing_id,
        12: "2.5",
        18: "UNICODE UTF-8",
    }
    segments = [
        _segment("MSH", {field - 1: value for field, value in header.items()}),  # MSH-1 is the bar
        _segment("PID", {1: "1", 3: patient_number or "", 5: "^^^^^^U"}),  # the name is unspecified
        _segment("PV1", {1: "1", 2: "U"} | ({visit_field: number} if visit_field else {})),
        _segment("OBR", {1: "1", **order, 4: _LEVEL, 7: at, 22: at, 25: _PRELIMINARY}),
        _segment("OBX", {1: "1", 2: "CWE", 3: _LEVEL, 5: level, **observed}),
        _segment("OBX", {1: "2", 2: "TX", 3: _DETAIL, 5: escaped(suggestion.detail), **observed}),
    ]
    return Result(control_id, "".join(segments).encode())


def _number_of(system: str, number: str) -> str:
    return f"{escaped(number)}^^{escaped(system)}^URI" if system else escaped(number)


def _segment(name: str, fields: dict[int, str]) -> str:
    return "|".join([name, *(fields.get(n, "") for n in range(1, max(fields) + 1))]) + "\r"


def _digest(text: str) -> str:
    return xxh3_128_hexdigest(text.encode())[:CONTROL_ID_LENGTH]
