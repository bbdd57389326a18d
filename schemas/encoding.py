"""Which encoding turns some bytes into text. Tables, HL7 v2 and FHIR all ask here."""

import re
from typing import IO

import chardet

SAMPLE_BYTES = 65_536
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = ("cp874", "cp932", "cp949", "gb18030", "big5", *(f"cp125{n}" for n in range(8)))


def encoding_of(file: IO[bytes], declared: str | None = None) -> str | None:
    """None if it is not text. What is `declared` is often wrong, so Unicode overrules it."""
    sample = block = file.read(SAMPLE_BYTES)
    while block and block.isascii():  # the first accent can be a million rows down
        block = file.read(SAMPLE_BYTES)
    sample = block + file.read(SAMPLE_BYTES) or sample
    file.seek(0)
    # Ids, dates and English would drown the words that tell code pages apart. What is full of
    # NULs has no such words, and goes to chardet whole.
    if not declared and sample.count(0) < len(sample) / 100:
        words = dict.fromkeys(re.findall(rb'[^\s,;"]{3,}', sample))
        sample = b" ".join(word for word in words if not word.isascii()) or sample
    among, usual = (_UNICODE, None) if declared else (_UNICODE + _CODE_PAGES, "cp1252")
    guesses = chardet.detect_all(sample, True, include_encodings=among, no_match_encoding=usual)
    best = max(guesses, key=_likelihood)
    return declared if declared and best["confidence"] < 0.5 else best["encoding"]


def _likelihood(guess: chardet.DetectionDict) -> float:
    """Without this measured head start, "£20" is Thai; with more, short Czech notes are Western."""
    is_western = guess["encoding"] == "Windows-1252"
    return max(3 * guess["confidence"], 0.05) if is_western else guess["confidence"]
