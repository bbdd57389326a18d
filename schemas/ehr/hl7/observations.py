"""What an OBX segment is: a complaint, a note, a letter, a result, or nothing for us to read."""

import re
from typing import NamedTuple

from schemas.ehr.hl7.message import Segment
from schemas.ehr.hl7.segments import NARRATIVE_TYPES
from schemas.ehr.subjects import Subject, subject_of

WITHDRAWN = ("D", "W")  # OBX-11: deleted, or sent in error
CORRECTED = "C"
NO_RESULT = ("I", "X", "N", "O")  # pending, not obtained, not asked, or only ordered
CODED_TYPES = ("CE", "CWE", "CNE")
HEADING_LENGTH = 500  # of an attachment, before its data

_SENTENCE = re.compile(r"[^\W\d]{2}\S{0,40}\s+\S{1,40}\s+\S")  # three words: more than a result has
_BARE_ANSWER = re.compile(
    r"(?i)[\W\d]*(y|n|yes|no|none|nil|true|false|positive|negative|present|absent|unknown)?\W*"
)
_CHANGES_MEANING = re.compile(
    r"(?i)\b(den(y|ies|ied)|negatives?|no|family|past|previous|allerg\w+)\b"
)
_ADDENDUM = re.compile(r"(?i)\W*addend")
_CODE_LENGTH = 64


class Observation(NamedTuple):
    segment: Segment
    kind: str  # OBX-2
    subject: Subject
    name: str  # the same in a later message that replaces it
    is_attachment: bool
    status: str
    is_hidden: bool  # it is never text, and nor are its comments

    @classmethod
    def of(cls, segment: Segment, is_ignored: bool) -> Observation:
        kind, codes, status = segment.value(2), segment.codes, segment.value(11)
        subject, start = subject_of(segment.raw(3), codes), segment.raw(5)[:HEADING_LENGTH]
        is_attachment = kind in ("ED", "RP") or "^base64^" in start.lower()
        name = f"OBX[{(codes[0] or codes[1] or segment.value(3, 2))[:_CODE_LENGTH]}]"
        # A visit has one complaint, but a note with another time is another note.
        if subject != "complaint" and (time := segment.value(14)):
            name += f"@{time[:_CODE_LENGTH]}"
        is_withheld = subject == "withheld" and not is_attachment
        is_hidden = status in WITHDRAWN or is_ignored or is_withheld
        return cls(segment, kind, subject, name, is_attachment, status, is_hidden)

    @property
    def sibling(self) -> str:
        """Tells it from others with its name. A sender may or may not number an only one."""
        sub_id = self.segment.value(4)[:_CODE_LENGTH]
        return "" if sub_id in ("", "1") else f"#{sub_id}"

    @property
    def is_addendum(self) -> bool:
        return bool(_ADDENDUM.match(self.segment.raw(5)))

    @property
    def is_reason(self) -> bool:
        return self.subject in ("complaint", "triage")

    @property
    def is_narrative(self) -> bool:
        if self.kind in NARRATIVE_TYPES or self.is_reason:
            return True
        if self.kind in CODED_TYPES:
            return self.subject == "finding"
        if self.kind not in ("ST", "") or self.subject == "clerical":
            return False
        return self.subject != "other" or bool(_SENTENCE.search(self.segment.raw(5)))

    @property
    def is_abnormal(self) -> bool:
        return self.kind in ("NM", "SN") and self.segment.value(8) not in ("", "N")

    def worded(self, value: str) -> str:
        """With its name, where the value alone would say nothing or the opposite."""
        title = "" if self.is_reason else self.segment.value(3, 2) or self.segment.codes[0]
        if self.is_abnormal:
            unit = self.segment.value(6, 2) or self.segment.value(6)
            return f"{title}: {value.replace('^', '')} {unit} ({self.segment.value(8)})"
        is_answer = self.subject != "note" and _BARE_ANSWER.fullmatch(value[:HEADING_LENGTH])
        needs_title = value and title and (is_answer or _CHANGES_MEANING.search(title))
        return f"{title}: {value}" if needs_title else value
