"""One HL7 v2 message as senders really write it, and the values in its fields."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from copy import copy
from datetime import datetime, tzinfo
from functools import lru_cache
from io import BytesIO
from itertools import pairwise

from more_itertools import split_before

from schemas.echo import OUR_MARKS
from schemas.ehr.hl7.errors import Condition, Hl7Error
from schemas.ehr.hl7.segments import segments_in
from schemas.ehr.mapping import Place
from schemas.encoding import encoding_of
from schemas.limits import MAX_YEAR, MIN_YEAR

BLOCK_START, BLOCK_END = b"\x0b", b"\x1c\r"  # MLLP's
NULL = '""'  # a sender's way of saying "delete this value"
HEADER_BYTES = 4096  # room for any MSH segment
USUAL_DELIMITERS = tuple("|^~\\&")
MAX_SEPARATORS = 200_000  # each takes microseconds

_MESSAGE_START = re.compile(rb"MSH(?<![^\r\n\x0b\x1c \t\xbf]MSH)(?=[^\w\s]{4})")
_HEADER = re.compile(r"MSH([^\w\s])([^\w\s]{2,5}?)\1")
_DECLARED_CHARSET = re.compile(rb"MSH(.)(?:(?:(?!\1)[^\r\n])*\1){16}([\w/ -]*)")  # MSH-18
_TIME = re.compile(r"(\d{4}(?:\d\d){0,5})(\.\d{1,9})?([+-]\d{4}|Z)?")
_OLD_EVENT_CODE = Place("EVN", 1)  # before version 2.2, MSH-9 had none
_RESULT_SEGMENTS = ("OBR", "OBX")
_START_OF_YEAR = "00000101000000"
_FRAMING = b"\xef\xbb\xbf\x0b\x1c\x1a \t\r\n"
_CHARSETS = {f"8859/{part}": f"iso8859-{part}" for part in (2, 3, 4, 5, 6, 7, 8, 9, 15)} | {
    "GB 18030-2000": "gb18030",
    "KS X 1001": "cp949",
    "BIG-5": "big5",
}
_ESCAPES = (
    r"(?P<letter>[FSRETPHN])|X(?P<hex>(?:[0-9A-Fa-f]{2})++)"
    r"|\.(?P<layout>br|sp|ce|fi|nf|in|ti|sk) ?[+-]?\d*|[CM][0-9A-Fa-f]{4,6}"
)


def split_messages(content: bytes) -> list[bytes]:
    """What comes before the first is a batch's header, or nothing."""
    starts = [match.start() for match in _MESSAGE_START.finditer(content)]
    return [content[start:end] for start, end in pairwise([*starts, len(content)])] or [content]


def escaped(text: str, delimiters: Sequence[str] = USUAL_DELIMITERS) -> str:
    """Text stays text. A control character, which could end the segment, is written in hex."""
    letters = dict(zip(delimiters, "FSRET", strict=False))
    letters |= {each: f"X{ord(each):02X}" for each in text if each < " "}
    mark = delimiters[3]
    return text.translate({ord(each): mark + letter + mark for each, letter in letters.items()})


class Segment:
    __slots__ = ("_fields", "_message", "codes", "name")

    def __init__(self, fields: list[str], message: Hl7Message) -> None:
        self.name, self._fields, self._message = fields[0], fields, message
        # An observation's code, and its alternative.
        self.codes = (self.value(3), self.value(3, 4)) if self.name == "OBX" else ("", "")

    def raw(self, field: int) -> str:
        return self._fields[field] if field < len(self._fields) else ""

    def repeats(self, field: int) -> list[str]:
        """As they were written."""
        return self.raw(field).split(self._message.repeat)

    def value(self, field: int, component: int = 1) -> str:
        """Of the first repeat, and the first part of the component that is filled in."""
        if field >= len(self._fields) or not (text := self._fields[field]):
            return ""
        if text.isalnum():  # as most are
            return text if component == 1 else ""
        message = self._message
        components = text.partition(message.repeat)[0].split(message.component, component)
        if component > len(components):
            return ""
        part = components[component - 1].lstrip(message.subcomponent)
        return message.unescape(part.partition(message.subcomponent)[0]).strip()

    def rewritten(self, field: int, repeat: int = 0) -> str:
        """One repeat with all its components, for a message that has the usual delimiters."""
        message, text = self._message, self.repeats(field)[repeat]
        if message.delimiters[:5] == USUAL_DELIMITERS and text.isprintable() and "|" not in text:
            return text
        return "^".join(
            "&".join(escaped(message.unescape(part)) for part in each.split(message.subcomponent))
            for each in text.split(message.component)
        )

    @property
    def is_ours(self) -> bool:
        """Whether a component is one of our marks, as in a result that has come back."""
        components = (part for each in self._fields for part in each.split(self._message.component))
        return self.name in _RESULT_SEGMENTS and not OUR_MARKS.isdisjoint(components)

    def at(self, place: Place) -> str:
        """A structured number, such as =^3, has its comparator first."""
        is_structured = self.name == "OBX" and place.field == 5 and self.value(2) == "SN"
        return self.value(place.field, place.component or (2 if is_structured else 1))


class Hl7Message:
    def __init__(self, content: bytes, encoding: str | None = None) -> None:
        """`encoding` is for a message whose MSH-18 is empty, or too vague to go by."""
        content = content.lstrip(_FRAMING).removesuffix(BOM_UTF8).rstrip(b"\x0b\x1c\x1a\r\n")
        self._head, self._encoding = content[:HEADER_BYTES], encoding
        text = self._decode(content)
        self.delimiters = _delimiters_of(text)
        field, self.component, self.repeat, self._escape, self.subcomponent = self.delimiters[:5]
        if (
            len(text) > MAX_SEPARATORS
            and sum(map(text.count, self.delimiters[:3])) > MAX_SEPARATORS
        ):
            raise Hl7Error(Condition.DATA_TYPE_ERROR, f"it has over {MAX_SEPARATORS:,} parts")
        segments = segments_in(text, field)
        segments[0].insert(1, field)  # which counts as MSH-1
        held = [Segment(fields, self) for fields in segments]
        if any(mark in text for mark in OUR_MARKS):
            held = [each for each in held if not each.is_ours]
        self._hold(held)
        self.lost: list[str] = []  # the fields that were passed over, and why
        self.kind = self.header.value(9).upper()
        self.event = (self.header.value(9, 2) or self.value(_OLD_EVENT_CODE)).upper()

    @classmethod
    def header_of(cls, content: bytes) -> Hl7Message:
        """Enough to answer it, whatever is wrong with the rest."""
        return cls(b"".join(content[:HEADER_BYTES].lstrip(_FRAMING).splitlines()[:1]))

    def by_patient(self) -> list[Hl7Message]:
        """A result may be about several, each with segments of their own."""
        starts = max(("PID", "PV1"), key=lambda name: len(self.by_name.get(name, ())))
        if self.kind in ("ADT", "REF") or len(self.by_name.get(starts, ())) < 2:
            return [self]
        shared, *groups = split_before(self.segments, lambda each: each.name == starts)
        messages = [copy(self) for _ in groups]
        for message, own in zip(messages, groups, strict=True):
            message._hold(shared + own)
        return messages

    def having(self, place: Place) -> list[Segment]:
        named = self.by_name.get(place.segment, [])
        return [each for each in named if place.code in each.codes] if place.code else named

    def value(self, place: Place) -> str:
        """From the first segment that has one."""
        for segment in self.having(place):
            if (value := segment.at(place)) and value != NULL:
                return value
        return ""

    def first_of(self, place: Place, *components: int) -> str:
        """The first of these components that is filled in, unless the place names one."""
        if place.component:
            return self.value(place)
        for segment in self.having(place):
            for component in components:
                if (value := segment.value(place.field, component)) and value != NULL:
                    return value
        return ""

    def time(self, place: Place, zone: tzinfo) -> datetime | None:
        segments = self.having(place)
        return self.time_at(segments[0], place.field, zone) if segments else None

    def time_at(self, segment: Segment, field: int, zone: tzinfo) -> datetime | None:
        """One with no offset has that of MSH-7, or else is in `zone`."""
        if (text := segment.value(field)) in ("", NULL):
            return None
        if (time := _parse_time(text)) is None:
            self.lost.append(f"{segment.name}-{field}: a time not written as in 202503031430+0100")
        if time is None or time.tzinfo:
            return time
        sent = _parse_time(self.header.value(7))
        return time.replace(tzinfo=(sent and sent.tzinfo) or zone)

    def unescape(self, text: str) -> str:
        """A stray backslash stays as it is."""
        if self._escape not in text:
            return text
        mark = re.escape(self._escape)
        meanings = dict(zip("FSRETP", self.delimiters, strict=False))  # P is new in 2.7

        def meaning(match: re.Match[str]) -> str:
            if match["hex"]:
                return self._decode(bytes.fromhex(match["hex"]))
            if match["layout"]:
                return "\n" if match["layout"] in ("br", "sp", "ce") else " "
            return meanings.get(match["letter"], "")

        return re.sub(f"{mark}(?:{_ESCAPES}){mark}", meaning, text)

    def _hold(self, segments: list[Segment]) -> None:
        self.segments, self.header = segments, segments[0]
        self.by_name: dict[str, list[Segment]] = {}
        for segment in segments:
            self.by_name.setdefault(segment.name, []).append(segment)

    def _decode(self, content: bytes) -> str:
        if content.isascii() and b"\0" not in content:
            return content.decode()
        declared = _DECLARED_CHARSET.match(self._head)
        charset = _CHARSETS.get(
            declared[2].decode() if declared else "", self._encoding or "cp1252"
        )
        return content.decode(encoding_of(BytesIO(content), charset) or charset, errors="replace")


def _delimiters_of(text: str) -> tuple[str, ...]:
    """MSH-1 and MSH-2. A sender that uses no escapes or subcomponents may leave their marks out."""
    if not text.startswith("MSH"):
        raise Hl7Error(Condition.SEGMENT_SEQUENCE_ERROR, "it does not start with an MSH segment")
    if header := _HEADER.match(text):
        marks = header[1] + header[2]
        if len(marks) < 5:
            marks = marks[:3] + (marks[3:].strip("&") or "\\") + "&"
        if len(set(marks)) == len(marks):
            return tuple(marks)
    raise Hl7Error(Condition.DATA_TYPE_ERROR, r"write it as ^~\&", Place("MSH", 2))


@lru_cache(256)
def _parse_time(text: str) -> datetime | None:
    if not (match := _TIME.fullmatch(text)):
        return None
    digits, fraction, offset = match.groups("")
    digits += _START_OF_YEAR[len(digits) :]
    try:
        time = datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}{fraction}{offset}")
    except ValueError:
        return None
    return time if MIN_YEAR < time.year < MAX_YEAR else None
