"""The words in a field: free text, a coded value, or an attached letter."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from schemas.ehr.hl7.message import NULL, Hl7Message, Segment
from schemas.ehr.hl7.observations import HEADING_LENGTH
from schemas.ehr.mapping import Place
from schemas.letters import UnreadableLetterError, read_letter
from schemas.limits import MAX_LETTERS

# Why a referral was asked for, in HL7's table 0336. Many senders leave out the table's name.
_ADMINISTRATIVE = re.compile(
    r"[SPOW]|second opinion|patient preference|provider ordered|work ?load", re.IGNORECASE
)
_HL7_TABLE = re.compile(r"HL7\d{3,4}")
_YES_OR_NO_TABLES = ("HL70136", "HL70532")
_POWER_OF_TEN = re.compile(r"(?<=[x\u00d7* ]10)\^(?=\d)")
_PROSE = re.compile(r"[a-z] |^\d[/ ]| [a-z]")  # where the name of a coding system should be
_CODE = re.compile(r"[A-Za-z]{0,3}\d[\w.-]*")
_CARET = "\0"  # one that divides nothing
_ENCODED = re.compile(r"(?:^|\^)(base64|hex|a)\^", re.IGNORECASE)


class Words(NamedTuple):
    text: str
    is_bare_code: bool = False


def words_in(segment: Segment, place: Place, is_coded: bool, message: Hl7Message) -> list[Words]:
    """One for each repeat. Free text is taken whole, as notes have a bare & or ^."""
    found = []
    for repeat in segment.repeats(place.field):
        if place.component:
            repeat = "".join(repeat.split(message.component)[place.component - 1 :][:1])
        # Some senders keep a coded value's shape under the type of free text.
        elif repeat != NULL and (is_coded or repeat.startswith(message.component * 2)):
            words = _coded(repeat.replace(message.component, "^"), place)
            found.append(words._replace(text=message.unescape(words.text)))
            continue
        found.append(Words("" if repeat == NULL else message.unescape(repeat)))
    return found


def _coded(value: str, place: Place) -> Words:
    """Its original text, or else its text, or else its code."""
    pieces = [each.replace(_CARET, "^") for each in _POWER_OF_TEN.sub(_CARET, value).split("^")]
    code, text, system, _, other_text, *_, original = (*pieces, *[""] * 8)[:9]
    if _PROSE.search(system) or (" " in code.strip() and not system and code != text):
        return Words("^".join(pieces[" " not in code.strip() :]).rstrip("^"))
    if system in _YES_OR_NO_TABLES:
        return Words(text or code)
    if _HL7_TABLE.fullmatch(system) and not original:
        return Words("")
    if words := original or text or other_text:
        return Words("" if _is_administrative(words, place) else words)
    if _is_administrative(code, place):
        return Words("")
    return Words(code, is_bare_code=bool(code and (system or _CODE.fullmatch(code))))


def _is_administrative(text: str, place: Place) -> bool:
    return place[:2] == ("RF1", 10) and bool(_ADMINISTRATIVE.fullmatch(text.strip()))


def letters_in(observations: Sequence[Segment], message: Hl7Message, most: int) -> str:
    """Those of one code are several letters, or the pieces of one."""
    values = [
        (observation.value(2), repeat.replace(message.component, "^"))
        for observation in observations
        for repeat in observation.repeats(5)
        if repeat != NULL
    ]
    if any(kind == "RP" for kind, _ in values):
        raise UnreadableLetterError("the message only points to it")
    attachments = [_Attachment.of(value, message) for _, value in values]
    are_alike = len({attachment[:2] for attachment in attachments}) == 1
    why_not = UnreadableLetterError(f"there are over {MAX_LETTERS}")
    if len(attachments) <= most:
        try:
            return "\n".join(attachment.read() for attachment in attachments)
        except UnreadableLetterError as fault:
            why_not = fault
    if most and are_alike and attachments[1:]:
        with suppress(UnreadableLetterError):
            return attachments[0]._replace(data="".join(each.data for each in attachments)).read()
    raise why_not


class _Attachment(NamedTuple):
    media_type: str
    encoding: str
    data: str

    @classmethod
    def of(cls, value: str, message: Hl7Message) -> _Attachment:
        """By where its encoding stands, as senders often leave out a component before it."""
        if not (match := _ENCODED.search(value, endpos=HEADING_LENGTH)):
            raise UnreadableLetterError("its encoding is not A, Hex or Base64")
        media_type = "/".join(filter(None, value[: match.start()].split("^")[-2:])).lower()
        return cls(media_type, match[1].lower(), message.unescape(value[match.end() :]))

    def read(self) -> str:
        if self.encoding == "a":
            return read_letter(self.data.encode(errors="replace"), "text/plain; charset=utf-8")
        data = "".join(self.data.split())
        try:
            is_hex = self.encoding == "hex"
            content = bytes.fromhex(data) if is_hex else base64.b64decode(data, validate=True)
        except ValueError:
            raise UnreadableLetterError(f"it is not whole {self.encoding}") from None
        return read_letter(content, self.media_type)
