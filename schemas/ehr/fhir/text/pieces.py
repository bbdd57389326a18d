"""What an element adds to a note: words, a link to follow, a letter, or why it cannot be read."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

from schemas.ehr.fhir.elements import Json, dig, names_in, subject_in, text_at
from schemas.ehr.fhir.text.values import (
    MISSHAPEN,
    UnreadValueError,
    concept_words,
    interpretation_words,
    value_in,
    value_words,
)
from schemas.letters import UnreadableLetterError, read_letter

MODIFIED = "a modifierExtension or implicitRules may change its meaning"

_OF_A_NOTE = {"text", "id", "time", "authorString", "authorReference", "extension", "_text"}
_WORDS_IN_A_PHRASE = 3  # fewer, as in "not detected", mean nothing without the test's name


class Weight(IntEnum):
    """How much is lost if it cannot be read."""

    NONE = 0  # the service that is asked for
    DETAIL = 1  # counted as lost
    SUPPORT = 2  # manual triage, unless it points to background such as a list of medicines
    REASON = 3  # manual triage


@dataclass(frozen=True)
class Unread:
    element: str
    why: str
    weight: Weight = Weight.REASON


@dataclass(frozen=True, repr=False)
class Link:
    element: str
    reference: Any  # or the resource itself
    weight: Weight = Weight.REASON
    is_url: bool = False  # an attachment's


@dataclass(repr=False)
class Letter:
    element: str
    attachment: Any  # or a Binary
    weight: Weight = Weight.REASON
    is_read: bool = False

    @cached_property
    def pieces(self) -> list[Piece]:
        self.is_read = True
        try:
            data = "".join(text_at(self.attachment, "data").split())
            content = base64.b64decode(data, validate=True)
        except ValueError:
            return [Unread(self.element, "its data is not base64")]
        try:
            words = read_letter(content, text_at(self.attachment, "contentType")) if data else ""
        except UnreadableLetterError as error:
            return [Unread(self.element, str(error))]
        if not words.strip():
            return [Unread(self.element, "the letter is empty")]
        size = self.attachment.get("size")
        is_cut = isinstance(size, int) and size > len(data)  # some count the base64, not the bytes
        return [words, *[Unread(self.element, "the letter is shorter than its size")] * is_cut]


Piece = str | Unread | Link | Letter


def pieces_of(value: Any, element: str, weight: Weight = Weight.REASON) -> Iterator[Piece]:
    """By its shape, since that differs between R4 and R5, and a site's path may give anything."""
    if isinstance(value, str):
        yield from _words({"text": value}, element, weight)
    elif not isinstance(value, dict):
        yield Unread(element, MISSHAPEN, weight)
    elif "resourceType" in value:
        yield Link(element, value, weight)
    elif value.get("modifierExtension"):
        yield Unread(element, MODIFIED)
    elif "concept" in value or isinstance(value.get("reference"), dict):
        yield from _codeable_reference(value, element, weight)
    elif "coding" in value or "text" in value or isinstance(value.get("system"), str):
        yield from _words(value, element, weight)
    elif "attachment" in value:
        yield attached(value["attachment"], element, weight)
    elif "parameter" in value or "parameterFocus" in value:
        for each in (*dig(value, "parameterFocus"), *dig(value, "parameter")):
            yield from pieces_of(each, element, weight)
    elif isinstance(value.get("value"), dict | list):  # the reason of R5's Encounter
        for each in dig(value, "value"):
            yield from pieces_of(each, element, weight)
    elif value.keys() & {"value", "low", "high", "numerator"}:
        yield from _words(value, element, weight)
    elif value_in(value)[0] or isinstance(value.get("code"), dict):
        yield from result_in(value, element, weight)
    elif value.keys() & {"data", "url", "contentType"}:
        yield attached(value, element, weight)
    elif "code" not in value and value.keys() & {"reference", "identifier", "display", "type"}:
        yield Link(element, value, weight)
    else:
        yield from _words(value, element, weight)


def attached(attachment: Any, element: str, weight: Weight = Weight.REASON) -> Piece:
    """A URL is never fetched, but it may be the address of a Binary that came too."""
    if not dig(attachment, "data") and (url := text_at(attachment, "url")):
        return Link(element, {"reference": url}, weight, is_url=True)
    return Letter(element, attachment, weight)


def is_withheld(holder: Json) -> bool:
    """An attachment is a letter, whatever it is called."""
    return subject_in(holder.get("code")) == "withheld" and "valueAttachment" not in holder


def result_in(
    holder: Json, element: str, weight: Weight = Weight.REASON, named: bool = True
) -> Iterator[Piece]:
    """One line, as in "Potassium: 7.1 mmol/L (high)", so that no name stands without its value."""
    if is_withheld(holder):
        return
    kind, value = value_in(holder)
    result, remarks = "", []
    try:
        if kind in ("Attachment", "Reference"):
            is_letter = kind == "Attachment"
            yield attached(value, element, weight) if is_letter else Link(element, value, weight)
        elif kind:
            result = value_words(kind, value)
        remarks = [interpretation_words(each) for each in dig(holder, "interpretation")]
    except UnreadValueError as why:
        yield Unread(f"{element}.{'interpretation' if result else 'value'}", str(why), weight)
        result = result or "not read"
    if not result and (kind or _has_no_result(holder)) and kind not in ("Attachment", "Reference"):
        if not named:  # a complaint that was not recorded
            return
        result = "no result"
        remarks.append(names_in(dig(holder, "dataAbsentReason")).partition("\n")[0])
    name = ""
    try:
        name = concept_words(holder.get("code")) if named else ""
    except UnreadValueError as why:
        is_panel = not kind and ("component" in holder or "hasMember" in holder)
        if not (is_panel or (kind == "String" and len(result.split()) >= _WORDS_IN_A_PHRASE)):
            yield Unread(f"{element}.code", str(why), weight)
    yield with_remarks(": ".join(filter(None, (name, result))), remarks)


def with_remarks(words: str, remarks: list[str]) -> str:
    said = ", ".join(dict.fromkeys(filter(None, remarks)))
    return f"{words} ({said})" if words and said else words or said


def _has_no_result(holder: Json) -> bool:
    is_due = text_at(holder, "status") in ("registered", "cancelled")
    return is_due or any(name.startswith(("dataAbsentReason", "_value")) for name in holder)


def _codeable_reference(value: Json, element: str, weight: Weight) -> Iterator[Piece]:
    references = dig(value, "reference")
    for concept in dig(value, "concept"):  # the reference says the same, and may have the words
        yield from _words(concept, element, Weight.NONE if references else weight)
    yield from (Link(element, reference, weight) for reference in references)


def _words(value: Any, element: str, weight: Weight) -> Iterator[Piece]:
    kinds = {"value": "Quantity", "low": "Range", "high": "Range", "numerator": "Ratio"}
    names = value.keys() if isinstance(value, dict) else set()
    try:
        kind = next((kinds[name] for name in names if name in kinds), "CodeableConcept")
        words = value_words(kind, value)
        if not (words or names <= _OF_A_NOTE or dig(value, "coding")):
            raise UnreadValueError(MISSHAPEN)
        yield words
    except UnreadValueError as why:
        yield Unread(element, str(why), weight)
