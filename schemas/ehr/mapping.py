"""What a site may choose about the reading of its EHR's messages."""

import re
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel

from schemas.errors import InputError
from schemas.scale import fold

_PLACE = re.compile(
    r"([A-Z][A-Z0-9]{2})(?:\[([^\]]+)\])?(?:[-.]([1-9]\d{0,2})(?:[-.]([1-9]\d?))?)?", re.IGNORECASE
)
USUAL_HL7_TEXT = (
    "RF1-14",
    "RF1-10",
    "PV2-3",
    "PV2-12",
    "DG1-3",
    "DG1-4",
    "OBR-13",
    "OBR-31",
    "OBX-5",
    "NTE-3",
)
_OBSERVED_VALUE = 5
_ASKED_PRIORITY = {("RF1", 2), ("OBR", 5), ("OBR", 27), ("ORC", 7), ("TQ1", 9)}
_ABOUT_PEOPLE = {"PID", "PD1", "NK1", "GT1", "IN1", "IN2", "IN3", "MRG"}


class Place(NamedTuple):
    """A field of an HL7 v2 message, or a component of one.

    >>> Place.parse("pv2-3.2"), str(Place.parse("OBX[11283-9]"))
    (Place(segment='PV2', field=3, component=2, code=None), 'OBX[11283-9]-5')
    """

    segment: str
    field: int
    component: int | None = None
    code: str | None = None  # only the OBX segments that have it

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _PLACE.fullmatch(text.strip())
        if not match or not (match[1].upper() == "OBX" if match[2] else match[3]):
            raise InputError("write an HL7 field as in PV2-3, PV2-3.2 or OBX[11283-9]")
        component = int(match[4]) if match[4] else None
        return cls(match[1].upper(), int(match[3] or _OBSERVED_VALUE), component, match[2])

    def __str__(self) -> str:
        code = f"[{self.code}]" if self.code else ""
        return f"{self.segment}{code}-{self.field}" + (
            f".{self.component}" if self.component else ""
        )


def _clinical_place(text: str) -> str:
    place = Place.parse(text)
    if (place.segment, place.field) in _ASKED_PRIORITY:
        raise InputError(
            f"{place} is the priority that the referrer asked for, which is never used"
        )
    if place.segment in _ABOUT_PEOPLE:
        raise InputError(f"{place.segment} has names and patient numbers, which are never taken")
    return text


def _fhir_path(expression: str) -> str:
    from schemas.ehr.fhir.path import compile_path  # most sites set no path

    compile_path(expression)
    return expression


def _path_in_request(expression: str) -> str:
    if re.search(r"\bpriority\b", expression):
        raise InputError("priority is what the referrer asked for, which is never used")
    if re.search(r"\bsubject\b|\.`?div\b", expression):
        raise InputError("the subject and the narrative name the patient, and are never taken")
    return _fhir_path(expression)


def _path_to_label(expression: str) -> str:
    if not re.match(
        r"[\s(]*(Task|Observation|Encounter(?=.*\.(priority|extension)))\b", expression
    ):
        raise InputError(
            "a label comes from a Task, an Observation or Encounter.priority, as in "
            "Task.businessStatus; the priority of a ServiceRequest is what the referrer asked for"
        )
    return _fhir_path(expression)


ProcessingId = Literal["P", "T", "D"]  # MSH-11: production, training and debugging
Hl7Place = Annotated[str, AfterValidator(_clinical_place)]
RequestPath = Annotated[str, AfterValidator(_path_in_request)]
LabelPath = Annotated[str, AfterValidator(_path_to_label)]


class EhrMapping(BaseModel, frozen=True):
    """What is left unset is read from the usual fields. There is no usual place for a label."""

    hl7_sender: tuple[Hl7Place, ...] = ("MSH-3", "MSH-4")
    hl7_id: Hl7Place | None = None
    hl7_text: tuple[Hl7Place, ...] = ()
    hl7_label: Hl7Place | None = None
    hl7_attributes: dict[str, Hl7Place] = {}
    hl7_ignore: tuple[str, ...] = ()
    hl7_patient_classes: tuple[str, ...] = ()
    hl7_processing_ids: tuple[ProcessingId, ...] = ("P",)
    results_patient_number: bool = False
    fhir_id: RequestPath | None = None
    fhir_text: RequestPath | None = None
    fhir_label: LabelPath | None = None
    fhir_attributes: dict[str, RequestPath] = {}
    label_codes: dict[str, str] = {}
    timezone: ZoneInfo | None = None

    @cached_property
    def sender_places(self) -> list[Place]:
        return [Place.parse(each) for each in self.hl7_sender]

    @cached_property
    def id_place(self) -> Place | None:
        return Place.parse(self.hl7_id) if self.hl7_id else None

    @cached_property
    def text_places(self) -> list[Place]:
        """Those of the setting, or the usual ones. The label's is never among them."""
        places = map(Place.parse, self.hl7_text or USUAL_HL7_TEXT)
        return [place for place in places if not self._is_label(place)]

    @cached_property
    def label_place(self) -> Place | None:
        return Place.parse(self.hl7_label) if self.hl7_label else None

    @cached_property
    def ignored_codes(self) -> frozenset[str]:
        """Of the observations that are never text."""
        label = self.label_place
        return frozenset([*self.hl7_ignore, *([label.code] if label and label.code else [])])

    @cached_property
    def attribute_places(self) -> dict[str, Place]:
        places = {name: Place.parse(text) for name, text in self.hl7_attributes.items()}
        return {name: place for name, place in places.items() if not self._is_label(place)}

    def _is_label(self, place: Place) -> bool:
        label = self.label_place
        return label is not None and (*place[:2], place.code) == (*label[:2], label.code)

    def class_of(self, code: str) -> str:
        """The model's name for a local acuity code. One that is not listed stays as it is."""
        named = (name for own, name in self.label_codes.items() if fold(own) == fold(code))
        return next(named, code)

    @property
    def zone(self) -> tzinfo:
        """Of a time that has none."""
        return self.timezone or UTC
