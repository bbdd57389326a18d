"""The terms of a note: its words, in a form in which "Ribs" and "rib" are the same."""

import re
import unicodedata

# A rarer word could be part of a patient's name, so it is neither shown nor put in a model.
MIN_REFERRALS_A_TERM = 5
CHARACTERS_READ = 20_000  # a long discharge summary

_WORD = re.compile(r"[^\W\d_]{2,}")
_ASCII_WORD = re.compile("[a-z]{2,}")  # the same, and twice as quick


def words_in(text: str) -> list[str]:
    """
    >>> words_in("28YOM fell off a LADDER; ribs/chest")
    ['yom', 'fell', 'off', 'ladder', 'ribs', 'chest']
    """
    text = unicodedata.normalize("NFKC", text[:CHARACTERS_READ]).lower()
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text)


def term_of(word: str) -> str:
    """
    >>> term_of("ribs"), term_of("abscess"), term_of("gas")
    ('rib', 'abscess', 'gas')
    """
    return word[:-1] if len(word) > 3 and word[-1] == "s" and word[-2] != "s" else word
