"""The marks on our own results, by which we know one that an EHR sends back.

A model that read its own suggestion, or was judged by it, would seem right whatever it said.
"""

import re

APPLICATION, CODING_SYSTEM = "TRIAGEWATCH", "99TW"  # 99 starts a local system in HL7 v2
LEVEL_CODE, DETAIL_CODE = "TW-SUGGESTION", "TW-SUGGESTION-DETAIL"
FHIR_SYSTEM = "urn:triagewatch:suggestion"
OUR_MARKS = frozenset((APPLICATION, CODING_SYSTEM, LEVEL_CODE, DETAIL_CODE))

MAX_STATEMENT = 160  # so that all of one fits a field of 250 characters
NAME, _CLOSING = "Triagewatch machine suggestion", "(not a clinical decision)"
_OPENS, _CLOSES = (r"\s+".join(map(re.escape, each.split())) for each in (NAME, _CLOSING))
# An EHR may wrap its lines, change its case, show the level's code before it, or cut it short.
_STATEMENT = re.compile(
    rf"""
    (?: \b(\w{{1,64}}) [ (^:-]{{1,4}} (?={_OPENS}:\s*\1\b) )?
    {_OPENS}
    (?: : (?: (?: (?!{_OPENS}) . ){{0,{MAX_STATEMENT + 20}}}? {_CLOSES} | \s* (?!{_OPENS}) \S+ )? )?
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


def statement(words: str) -> str:
    """All that we say to a clinician has this form."""
    return f"{NAME}: {' '.join(words.split())[:MAX_STATEMENT]} {_CLOSING}"


def without_statements(text: str) -> str:
    """
    >>> without_statements(f"Chest pain. {statement('urgent')}")
    'Chest pain.'
    >>> without_statements(f"{NAME}: soon Now collapsed. urgent - {statement('urgent')}")
    'Now collapsed.'
    """
    return _STATEMENT.sub("", text).strip() if "triagewatch" in text.lower() else text


def has_statement(text: str) -> bool:
    return without_statements(text) != text
