"""Why an HL7 v2 message is refused."""

from enum import IntEnum

from schemas.ehr.mapping import Place
from schemas.errors import InputError


class Condition(IntEnum):
    """HL7's table 0357."""

    SEGMENT_SEQUENCE_ERROR = 100
    REQUIRED_FIELD_MISSING = 101
    DATA_TYPE_ERROR = 102
    APPLICATION_RECORD_LOCKED = 206
    APPLICATION_INTERNAL_ERROR = 207


class Hl7Error(InputError):
    def __init__(self, condition: Condition, reason: str, place: Place | None = None) -> None:
        super().__init__(f"{place}: {reason}" if place else reason)
        self.condition, self.place = condition, place
