"""The terms of a note: its words, in a form in which "Ribs" and "rib" are the same."""

import re
import unicodedata
from functools import cache

# A rarer word could be part of a patient's name, so it is neither shown nor put in a model.
MIN_REFERRALS_A_TERM = 5
CHARACTERS_READ = 20_000  # a long discharge summary

_ASCII_WORD = re.compile("[a-z]{2,}")


def words_in(text: str) -> list[str]:
    """
    >>> words_in("28YOM fell off a LADDER; ribs/chest")
    ['yom', 'fell', 'off', 'ladder', 'ribs', 'chest']
    >>> words_in("Céphalée, बुखार")
    ['céphalée', 'बुखार']
    """
    text = unicodedata.normalize("NFKC", text[:CHARACTERS_READ]).lower()
    return (_ASCII_WORD if text.isascii() else _any_word()).findall(text)


def term_of(word: str) -> str:
    """
    >>> term_of("ribs"), term_of("abscess"), term_of("gas")
    ('rib', 'abscess', 'gas')
    """
    return word[:-1] if len(word) > 3 and word[-1] == "s" and word[-2] != "s" else word


@cache
def _any_word() -> re.Pattern[str]:
    """Many scripts write vowels as marks, which `re` takes for no part of a word."""
    marks = "".join(c for c in map(chr, range(2**16)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"[^\W\d_](?:[^\W\d_]|[{marks}])+")
