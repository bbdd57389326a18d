"""Numbers, times and users' text, as every sentence, page and table shows them."""

import math
from datetime import UTC, date, datetime

import regex

_INVISIBLE = regex.compile(
    r"[\p{Default_Ignorable_Code_Point}\p{C}\p{Z}\N{BRAILLE PATTERN BLANK}]*"
)
# Joiners and variation selectors are left alone, as some scripts are spelled with them.
_GARBLING = regex.compile(
    r"[[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Zl}\p{Zp}]--[\t\r\n\p{Join_Control}\p{VS}]]",
    regex.VERSION1,
)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def percent(share: float) -> str:
    """With enough digits to tell a rare thing from none, and nearly all from all."""
    margin = min(share, 1 - share)
    if margin < 1e-9 or 0.0995 <= share < 0.995:
        return f"{share:.0%}"
    return f"{share:.{max(1, -math.floor(math.log10(100 * margin)))}%}"


def day(time: date | float) -> str:
    time = _in_utc(time) if isinstance(time, datetime | float | int) else time
    return f"{time.day} {time:%b %Y}"


def moment(time: datetime | float) -> str:
    return f"{day(time)}, {_in_utc(time):%H:%M} UTC"


def is_blank(text: str) -> bool:
    return bool(_INVISIBLE.fullmatch(text))


def visible(text: str) -> str:
    """With a code in place of each character that would hide, or turn the line around."""
    return _GARBLING.sub(lambda found: f"[U+{ord(found[0]):04X}]", text)


def _in_utc(time: datetime | float) -> datetime:
    return time.astimezone(UTC) if isinstance(time, datetime) else datetime.fromtimestamp(time, UTC)
