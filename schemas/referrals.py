"""The messages about one referral: the referral, our prediction and the clinician's label."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, Strict, field_validator, model_validator

from schemas.base import Attribute, Attributes, ClassName, Identifier, Message, Time, time_at
from schemas.limits import (
    MAX_ATTRIBUTE_NAME_LENGTH,
    MAX_ATTRIBUTES,
    MAX_CLASSES,
    MAX_LABEL_LENGTH,
    MAX_SUBGROUP_ATTRIBUTES,
    sum_tolerance,
)
from schemas.updates import WHOLE, Doubt, Filing, NoteText, Part, Update, seldom

Probability = Annotated[float, Field(ge=0, le=1, strict=True)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Limit = Annotated[float, Field(gt=0, lt=1)]


def _or_a_number(schema: dict[str, Any]) -> None:
    """A number is taken as its digits, which pydantic leaves out of the JSON Schema."""
    text = {key: schema.pop(key) for key in ("type", "minLength", "maxLength") if key in schema}
    schema["anyOf"] = [*schema.get("anyOf", [text]), {"type": "number"}]


class _AboutReferral(Message):
    referral_id: Identifier = Field(json_schema_extra=_or_a_number)

    @field_validator("referral_id")
    @classmethod
    def _is_not_missing(cls, referral_id: str) -> str:
        # pandas writes a missing id as NaN, and all such referrals would amend one another.
        if referral_id in ("NaN", "inf", "-inf"):
            raise ValueError("NaN and infinity are not ids")
        return referral_id

    @property
    def key(self) -> str:
        return self.referral_id


class Referral(_AboutReferral):
    """A referral to triage. The same id again amends or cancels it."""

    text: Annotated[NoteText, Strict()] | None = Field(default=None, repr=False)
    received_at: Time | None = None
    attributes: Attributes | None = Field(default=None, max_length=MAX_ATTRIBUTES, repr=False)
    cancelled: bool = False
    needs_manual_triage: Doubt | None = seldom()
    # Without one, the fields above are the whole referral. With one, they are what the sender
    # knew of it, and the services work them out again from all its updates.
    ehr_update: Update | None = seldom()

    @classmethod
    def from_update(cls, referral_id: str, update: Update) -> Self:
        """With no text of its own, which only all of its updates together can give."""
        return cls.checked(referral_id=referral_id, text=None, ehr_update=update)

    @property
    def as_update(self) -> Update:
        """Its own, or else one that replaces all the text."""
        return self.ehr_update or self.as_version(None)

    def as_version(self, sent_at: datetime | None, former_ids: Sequence[str] = ()) -> Update:
        """As an update that replaces all the text, and takes its place in the sender's order."""
        whole = Part(place=WHOLE, text=self.text or "", unread=self.needs_manual_triage)
        return Update(
            event="cancel" if self.cancelled else "update",
            opens="with_text" if self.cancelled else "always",
            sent_at=sent_at,
            received_at=self.received_at,
            parts=() if self.cancelled else (whole,),
            attributes=self.attributes or {},
            former_ids=tuple(former_ids),
        )

    @field_validator("needs_manual_triage", mode="before")
    @classmethod
    def _may_be_a_flag(cls, reason: object) -> object:
        return "the sender asked for it" if reason is True else reason or None

    @field_validator("attributes", mode="before")
    @classmethod
    def _is_flat_and_briefly_named(cls, attributes: object) -> object:
        for name, value in attributes.items() if isinstance(attributes, dict) else ():
            if isinstance(value, dict | list):
                raise ValueError("they must be flat, with no lists or objects")
            if len(name) > MAX_ATTRIBUTE_NAME_LENGTH:
                raise ValueError(f"a name is longer than {MAX_ATTRIBUTE_NAME_LENGTH} characters")
        return attributes

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        # An empty or null text is a referral for manual triage; no field at all is a bad mapping.
        if "text" not in self.model_fields_set and not (self.cancelled or self.needs_manual_triage):
            raise ValueError("text: Field required")
        return self


class Approval(BaseModel, frozen=True):
    """How a model did on the cases that it was measured on, by the level that it shows."""

    cases: Count
    under_triaged: Count
    most_urgent: Count
    most_urgent_missed: Count

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.under_triaged > self.cases or self.most_urgent_missed > self.most_urgent:
            raise ValueError("it counts more errors than cases")
        return self


class Prediction(_AboutReferral):
    """A model's answer to one revision of a referral."""

    model_version: Identifier | None = None
    probabilities: dict[ClassName, Probability] | None = Field(
        default=None, min_length=2, max_length=MAX_CLASSES
    )
    predicted: ClassName | None = None
    suggested: ClassName | None = None
    received_at: Time | None = None
    revised_at: Time | None = None
    written_at: Time | None = seldom()
    referral_offset: int | None = Field(default=None, ge=0, lt=2**63)
    filing: Filing | None = seldom()
    urgency: tuple[ClassName, ...] | None = Field(
        default=None, max_length=MAX_CLASSES, fail_fast=True
    )
    calibration_cases: Count | None = None
    max_under_triage: Limit | None = seldom()
    when_approved: Approval | None = seldom()
    groups: dict[ClassName, Attribute | None] | None = Field(
        default=None, max_length=MAX_SUBGROUP_ATTRIBUTES
    )
    blind: bool = False
    text_cut: bool = False
    needs_manual_triage: str | None = None
    cancelled: bool = False

    @model_validator(mode="after")
    def _is_an_answer(self) -> Self:
        if self.probabilities is None:
            if not (self.needs_manual_triage or self.cancelled):
                raise ValueError("probabilities: required unless needs_manual_triage says why not")
        elif self.model_version is None:
            raise ValueError("model_version: Field required")
        elif abs(sum(self.probabilities.values()) - 1) > sum_tolerance(len(self.probabilities)):
            raise ValueError("probabilities: they do not sum to 1")
        return self


class Label(_AboutReferral):
    """The clinician's decision. A later one corrects it, and null withdraws it."""

    label: str | None = Field(
        max_length=MAX_LABEL_LENGTH, repr=False, json_schema_extra=_or_a_number
    )
    labelled_at: Time | None = None
    # One of an emergency visit's acuities. The first counts: a later one is a re-triage.
    is_acuity: bool = seldom(False)
    corrects_acuity_at: Time | None = seldom()  # the `labelled_at` of the one that it replaces

    @field_validator("label", mode="before")
    @classmethod
    def _is_finite(cls, label: object) -> object:
        # As the text "NaN", a missing label would overrule a real one.
        if isinstance(label, float) and not math.isfinite(label):
            raise ValueError("NaN and infinity are not labels; send null to withdraw a label")
        return label

    @field_validator("label")
    @classmethod
    def _is_not_blank(cls, label: str | None) -> str | None:
        if label is not None and not label.strip():
            raise ValueError("it is empty; send null to withdraw a label")
        return label

    @property
    def corrected_time(self) -> float | None:
        return self.corrects_acuity_at.timestamp() if self.corrects_acuity_at else None

    def moved_to(self, referral_id: str) -> Self:
        return self.model_copy(update={"referral_id": referral_id})

    def dated_by(self, recorded_at: float) -> Self:
        return self.model_copy(update={"labelled_at": time_at(self.decided_at(recorded_at))})

    def decided_at(self, recorded_at: float) -> float:
        """No later than its record, or a mistyped year would outrank every correction."""
        return min(self.labelled_at.timestamp(), recorded_at) if self.labelled_at else recorded_at


class Erasure(_AboutReferral):
    """Asks every store to forget a referral, and to turn it away from now on."""
