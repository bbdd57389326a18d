"""What an observation or a question is about, by its codes and name, in HL7 v2 and FHIR alike."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Literal

from schemas.echo import OUR_MARKS

# `withheld` gives a priority away or says who the patient is, and is never text.
Subject = Literal["withheld", "complaint", "triage", "clerical", "finding", "note", "other"]

# LOINC's chief complaints and reasons for a visit or referral, and SNOMED's.
_COMPLAINT_CODES = {
    *("8661-1", "10154-3", "11292-0", "29299-5", "46239-0", "42349-1"),
    *("33962009", "422843007", "1269489004"),
}
_TRIAGE_CODES = {"54094-8", "44833-2"}  # a triage note, and a first impression
_ACUITY_CODES = {"11283-9", "75636-1", "75910-0", "1255873000"}  # any, ESI and CTAS

_PRIORITY = re.compile(
    r"priorit|(?<!urinary )(?<!ecal )urgen|(?<!visual )acuity|triage.?(level|cat|score|class)"
    r"|\b(ESI|[CK]TAS|ATS|MTS)\b",
    re.IGNORECASE,
)
# "Why is it urgent?" and "Urgency of micturition" ask about the illness.
_NO_PRIORITY = re.compile(
    r"\bwhy\b|concern|finding|justif|explain|describ|indication|mictur|incontinen", re.IGNORECASE
)
_WHO = re.compile(
    r"(patient|'s|your|full|first|last|given|family).?name\b|(sur|fore)name"
    r"|^name\b(?! (of|the|any) )|name of (the |your )?"
    r"(patient|person|child|carer|parent|next|caller|referr|GP|doctor|clinician)"
    r"|(?<!we )(?<!to )(?<!you )(?<!should )address(\W*$| (line|of|and|for|\d|\())|post.?code"
    r"|(phone|e-?mail)(\W*$|.?(number|no\b|of|\())|date.of.birth|\b(DOB|MRN)\b"
    r"|(NHS|patient|record|hospital).?number",
    re.IGNORECASE | re.MULTILINE,
)
_COMPLAINT = re.compile(
    r"complaint|presenting|reason.?for.?(visit|referral|contact|attend)", re.IGNORECASE
)
_TRIAGE_NOTE = re.compile(r"triage.(nurs\w+.)?note", re.IGNORECASE)
_FINDING = re.compile(r"symptom|diagnos|impression|problem", re.IGNORECASE)
_NOTE = re.compile(r"letter|note|reason|summary|narrative|history|comment", re.IGNORECASE)
_CLERICAL = re.compile(
    r"name|address|phone|e-?mail|contact|\bkin\b|insur|employ|occupation|facility|location|language",
    re.IGNORECASE,
)


def subject_of(name: str, codes: Collection[str]) -> Subject:
    """
    >>> subject_of("Requested urgency", ()), subject_of("Reason for urgency", ())
    ('withheld', 'note')
    """
    if is_acuity(codes) or not OUR_MARKS.isdisjoint(codes):
        return "withheld"
    if not _COMPLAINT_CODES.isdisjoint(codes):
        return "complaint"
    return _by_name(name[:500]) if _TRIAGE_CODES.isdisjoint(codes) else "triage"


@lru_cache(1024)
def _by_name(name: str) -> Subject:
    if _WHO.search(name):
        return "withheld"
    if _COMPLAINT.search(name):
        return "complaint"
    if _TRIAGE_NOTE.search(name):
        return "triage"
    prose: Subject = (
        "finding" if _FINDING.search(name) else "note" if _NOTE.search(name) else "other"
    )
    if prose == "other" and _PRIORITY.search(name) and not _NO_PRIORITY.search(name):
        return "withheld"
    return "clerical" if _CLERICAL.search(name) and prose != "finding" else prose


def is_acuity(codes: Collection[str]) -> bool:
    return not _ACUITY_CODES.isdisjoint(codes)
