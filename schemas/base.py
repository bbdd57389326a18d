"""What all messages share: their wire format and their field types."""

from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)

from schemas.errors import InputError, explain
from schemas.limits import MAX_ID_LENGTH, MAX_LABEL_LENGTH, MAX_YEAR, MIN_YEAR

SCHEMA_VERSION = 1


def _plausible_time(time: datetime) -> datetime:
    if not MIN_YEAR <= time.year <= MAX_YEAR:
        raise ValueError(f"the year is not between {MIN_YEAR} and {MAX_YEAR}")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


Time = Annotated[datetime, AfterValidator(_plausible_time)]
Identifier = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_ID_LENGTH)
]
ClassName = Annotated[str, StringConstraints(min_length=1, max_length=MAX_LABEL_LENGTH)]


def time_at(seconds: float) -> datetime:
    """The time of a Unix timestamp, which is how the services count time inside."""
    return datetime.fromtimestamp(seconds, UTC)


class Message(BaseModel):
    """Plain JSON in UTF-8. Unknown fields are ignored."""

    model_config = ConfigDict(
        frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, hide_input_in_errors=True
    )

    schema_version: int = Field(default=SCHEMA_VERSION, ge=1, le=SCHEMA_VERSION)

    @classmethod
    def decode(cls, value: bytes | str) -> Self:
        try:
            return cls.model_validate_json(value)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    @classmethod
    def checked(cls, **fields: object) -> Self:
        """Build a message from values that a user supplied."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    def encode(self) -> bytes:
        return self.model_dump_json().encode()

    @property
    def key(self) -> str:
        """Messages with one key stay in order on Kafka."""
        raise NotImplementedError
