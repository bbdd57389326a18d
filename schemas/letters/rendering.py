"""What a reader of a letter sees, and whether its pictures may hold more than its words."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from schemas.letters.errors import UnreadableLetterError

# In inches. Logos and signatures are smaller, and a letterhead's banner is not as tall.
_PARAGRAPH_WIDTH, _PARAGRAPH_HEIGHT = 4, 2
_SCAN_SIDE, _SCAN_AREA = 3, 19  # a fifth of a page
_PAGE_WIDTH = 8.5
# A greeting, a covering line and a name come to fewer.
_BODY_WORDS = 30
_EXPONENT = re.compile(r"[-+\u2212\u2013]?\d")

RAISED = "\ufdd0"  # marks where a superscript starts; Unicode keeps this code for internal use
CELL, ROW = "\ufdd1", "\ufdd2"  # stand between those of a table
TICKED, UNTICKED = " [x] ", " [ ] "

_TICKS = "✓✔✗✘√☒☑"
_MARK = re.compile(rf"[xX{_TICKS}]|\[[xX]\]")
_NO_MARK = ("", "[ ]", "☐", "□")
_YES_AND_NO = re.compile(
    r"(?i:\b(?:yes[ \t|]+no|no[ \t|]+yes)\b|^(?:yes\nno|no\nyes)$)"
    r"|\b(?:Y[ \t|]+N|Present[ \t|]+Absent)\b",
    re.M,
)
# Not "x 3 days", "X ray" or "Mrs X".
_ANSWER = re.compile(
    rf"(?<![^\s|])(?:(?P<mark>[{_TICKS}]|\[[xX]\]|x(?=[ \t|\r]*+$)"
    r"|(?<![DM][rs] )(?<!Mrs )X(?![^\s|]| ?\d| ray))|(?i:yes|no|y|n|present|absent)$)",
    re.M,
)
_GRID_CHARACTERS = 2_000  # from its heading to its first answer
_WORD = re.compile(r"[^\W\d]{4}")


def _glyphs(shown: dict[str, str]) -> dict[int, str]:
    """A dingbat that is not listed is an ornament."""
    ornaments = dict.fromkeys(range(0x21, 0x100), " ")
    return ornaments | {ord(code): glyph for codes, glyph in shown.items() for code in codes}


# These fonts draw their signs in the places of other characters.
_FONTS = {
    "symbol": dict(zip(b"\xa3\xb3\xad\xaf\xae\xb4\xd6abm", "≤≥↑↓→\xd7√\u03b1βµ", strict=True)),
    "wingdings": _glyphs(
        {"xýþ": TICKED, "opqr\xa8": UNTICKED, "ü": "✓", "û": "✗", "àè": "→", "áé": "↑", "âê": "↓"}
    ),
    "wingdings2": _glyphs({"QRST": TICKED, "*0£": UNTICKED, "P": "✓", "O": "✗"}),
}
_FONT_NAME = re.compile(r"(?:[a-z]{6}\+)?\W*(symbol|wingdings2?)(?:mt|-regular)?\W*")
_PRIVATE_USE = {0xF000 + code: code for code in range(0x20, 0x100)}


class Picture(NamedTuple):
    """In inches. One of unknown size is taken to have room for a paragraph."""

    width: float = _PARAGRAPH_WIDTH
    height: float = _PARAGRAPH_HEIGHT

    @classmethod
    def on_page(cls, width: float, height: float) -> Picture:
        shrink = max(1, width / _PAGE_WIDTH)
        return cls(width / shrink, height / shrink)

    def may_be_body(self, text_is_brief: bool) -> bool:
        fits_a_paragraph = self.width >= _PARAGRAPH_WIDTH and self.height >= _PARAGRAPH_HEIGHT
        fits_a_scan = min(self) >= _SCAN_SIDE and self.width * self.height >= _SCAN_AREA
        return fits_a_scan or (fits_a_paragraph and text_is_brief)


class Rendering(NamedTuple):
    text: str
    pictures: tuple[Picture, ...] = ()
    fault: str = ""  # why this is not the whole letter

    def then(self, inner: Rendering) -> Rendering:
        """After one more layer of markup is removed."""
        return Rendering(inner.text, self.pictures + inner.pictures, self.fault or inner.fault)

    def whole_text(self, is_attachment: bool = True) -> str:
        """A note is often brief, so only a letter is doubted for that."""
        if self.fault:
            raise UnreadableLetterError(self.fault)
        if self.pictures and not any(map(str.isalnum, self.text)):
            raise UnreadableLetterError("it is only a picture")
        brief = is_attachment and bool(self.pictures) and is_brief(self.text)
        if any(picture.may_be_body(brief) for picture in self.pictures):
            raise UnreadableLetterError("part of it is a picture")
        return self.text


def sign_font(name: str) -> str:
    """The name that `in_font` takes, or nothing for a font of letters."""
    found = _FONT_NAME.fullmatch(name.lower().replace(" ", ""))
    return found[1] if found else ""


def in_font(text: str, font: str) -> str:
    """What a font of signs shows. A word in it is a slip of formatting, and is kept.

    >>> in_font("þ", "wingdings"), in_font("m", "symbol"), in_font("pain", "wingdings")
    (' [x] ', 'µ', 'pain')
    """
    if not font or _WORD.search(text):
        return text
    return text.translate(_PRIVATE_USE).translate(_FONTS[font])


def has_lost_answers(text: str) -> bool:
    """Whether it has marks under Yes and No, whose columns are gone once it is only words."""
    answers = (_ANSWER.search(rows, 0, _GRID_CHARACTERS) for rows in _YES_AND_NO.split(text)[1:])
    return any(answer and answer["mark"] for answer in answers)


def is_brief(text: str) -> bool:
    return len(text.split(maxsplit=_BODY_WORDS)) < _BODY_WORDS


def join_text(pieces: Iterable[str]) -> str:
    """Single spaces, no empty lines, and superscripts as they are typed: 10^9, but m2 and 2nd."""
    text = "".join(pieces).replace("\xad", "")
    if ROW in text or CELL in text:
        text = "\n".join(_with_answers(text.split(ROW)))
    first, *raised = text.split(RAISED)
    parts = [first]
    for part in filter(None, raised):
        is_power = parts[-1][-1:].isdigit() and _EXPONENT.match(part)
        parts.append(f"^{part}" if is_power else part)
    lines = (" ".join(line.split()) for line in "".join(parts).splitlines())
    return "\n".join(filter(None, lines))


def _with_answers(rows: Iterable[str]) -> Iterator[str]:
    """A mark that chooses among columns becomes its column's heading, as in "Cough No"."""
    headings: list[str] = []
    for row in rows:
        cells = row.split(CELL)
        said = [cell.strip() for cell in cells]
        marks = {column for column, words in enumerate(said) if _MARK.fullmatch(words)}
        blanks = {column for column, words in enumerate(said) if words in _NO_MARK}
        if not marks and blanks <= {0} and row.strip():
            headings = said
        elif len(headings) == len(cells) > 2:
            choices = {column for column in marks | blanks if headings[column]}
            if marks and all(
                column in choices and {column - 1, column + 1} & choices for column in marks
            ):
                for column in choices:
                    cells[column] = headings[column] if column in marks else ""
        yield " ".join(cells)
