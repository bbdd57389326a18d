"""What one of an EHR's messages says about a referral, which may be only a little of it."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from schemas.base import Attributes, Identifier, Time
from schemas.echo import without_statements
from schemas.limits import MAX_ATTRIBUTES, MAX_FORMER_IDS, MAX_PARTS, MAX_TEXT_LENGTH

WHOLE = ""  # the place of a part that is all of the text
TOO_LONG = f"the text is over {MAX_TEXT_LENGTH:,} characters"

# A remark or a bare code may add to a complaint, but is no sign that we have seen it.
PartKind = Literal["complaint", "remark", "code"]
# `undo` cancels the patient's admission if there has been one, and otherwise the visit.
Event = Literal["register", "update", "admit", "cancel_admission", "undo", "cancel"]
Opening = Literal["always", "with_text", "never"]  # when an update makes a referral of a new id
Doubt = Annotated[str, Field(max_length=1_000)]
NoteText = Annotated[str, Field(max_length=MAX_TEXT_LENGTH), AfterValidator(without_statements)]
MAX_FIELD_LENGTH = 1_000
# With the usual delimiters. It has none that would end the field or the segment.
Hl7Field = Annotated[str, Field(max_length=MAX_FIELD_LENGTH, pattern=r"^[^|~\x00-\x1f]*$")]


def seldom(default: object = None, **more: Any) -> Any:
    """A field that is written only when it has a value."""
    return Field(default=default, exclude_if=lambda value: not value, **more)


class _Piece(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


class Part(_Piece):
    """The text in one place of a message. It replaces what was at `place`, or at `place@...`."""

    place: str = Field(max_length=256)
    text: NoteText = Field(default="", repr=False)
    unread: Doubt | None = None  # why some of it could not be read
    kind: PartKind = "complaint"

    @classmethod
    def of(cls, place: str, text: str, kind: PartKind = "complaint") -> Self:
        if len(text) > MAX_TEXT_LENGTH:
            return cls(place=place, unread=TOO_LONG)
        return cls(place=place, text=text, kind=kind)


class Filing(_Piece):
    """What the sender of an HL7 v2 referral needs in order to file our result."""

    application: Hl7Field
    facility: Hl7Field
    number: Hl7Field
    visit_field: int | None = seldom(ge=1, le=54)  # of PV1, if the number came in that segment
    # The partition and offset of its record, as the number may not leave the referrals topic.
    patient_number_at: tuple[int, int] | None = seldom()


class Update(_Piece):
    event: Event = "update"
    opens: Opening = "with_text"
    sent_at: Time | None = None
    happened_at: Time | None = None
    control_id: str = Field(default="", max_length=256)
    received_at: Time | None = None
    states_arrival: bool = seldom(False)  # or `received_at` may only be when it was sent
    parts: tuple[Part, ...] = Field(default=(), max_length=MAX_PARTS)
    attributes: Attributes = Field(default={}, max_length=MAX_ATTRIBUTES, repr=False)
    former_ids: tuple[Identifier, ...] = Field(default=(), max_length=MAX_FORMER_IDS)
    merged_into: Identifier | None = None  # of a cancellation
    filing: Filing | None = seldom()
    patient_number: Hl7Field | None = seldom(repr=False)  # only if the site asks

    def as_merger_into(self, referral_id: str) -> Update:
        """What it means for one of its former ids."""
        times = {name: getattr(self, name) for name in ("sent_at", "happened_at", "control_id")}
        return Update(event="cancel", opens="never", merged_into=referral_id, **times)

    @property
    def is_whole(self) -> bool:
        return bool(self.parts) and self.parts[0].place == WHOLE
