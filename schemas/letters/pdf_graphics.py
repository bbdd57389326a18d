"""Refuses a page whose graphics say something that its text does not."""

from ctypes import c_float
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from schemas.letters.errors import UnreadableLetterError
from schemas.letters.rendering import Picture, is_brief

_POINTS_PER_INCH = 72
# Shares of the page. Letterheads, side columns and fax headers keep outside these margins.
_TOP, _BOTTOM, _SIDE = 0.2, 0.15, 0.25
_SCAN_SHARE = 0.2
_INK_GREY = 170  # of 255; watermarks are paler
_MAX_INK_SHARE = 0.001  # two or three words
_INK_PIXELS = 800  # along the page, at which a pen's line still shows
_GLYPH_SEGMENTS = 20  # in the outline of a typical letter
_MAX_DRAWN_GLYPHS = 30
_RULE_SEGMENTS, _RULE_THICKNESS = 5, 2
_BOX_SIDES = (7, 16)  # in points; a bullet is smaller
_MAX_SMALL_SHAPES = 500
_SCANNED = "a page of the PDF is a scan or a picture"


class _Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def width(self) -> float:
        return max(self.right - self.left, 0)

    @property
    def height(self) -> float:
        return max(self.top - self.bottom, 0)

    @property
    def picture(self) -> Picture:
        return Picture(self.width / _POINTS_PER_INCH, self.height / _POINTS_PER_INCH)

    def area_in(self, other: _Box) -> float:
        shared = _Box(
            *map(max, self[:2], other[:2], strict=True),
            *map(min, self[2:], other[2:], strict=True),
        )
        return shared.width * shared.height


@dataclass
class _Drawing:
    images: list[_Box] = field(default_factory=list)
    outlines: list[tuple[_Box, int]] = field(default_factory=list)  # with their segments
    small: list[_Box] = field(default_factory=list)  # shapes that may be boxes and their ticks
    rules: list[_Box] = field(default_factory=list)
    texts: list[tuple[_Box, object]] = field(default_factory=list)

    def add(self, parent: object, matrix: pypdfium2.PdfMatrix | None = None) -> None:
        """Add a page's objects; or, with its place on the page, those of a form XObject."""
        count = raw.FPDFFormObj_CountObjects if matrix else raw.FPDFPage_CountObjects
        get = raw.FPDFFormObj_GetObject if matrix else raw.FPDFPage_GetObject
        edges = [c_float() for _ in _Box._fields]
        for index in range(count(parent)):
            item = get(parent, index)
            raw.FPDFPageObj_GetBounds(item, *edges)
            bounds = [edge.value for edge in edges]
            box = _Box(*(matrix.on_rect(*bounds) if matrix else bounds))
            match raw.FPDFPageObj_GetType(item):
                case raw.FPDF_PAGEOBJ_TEXT:
                    # An invisible layer is a machine's guess at a scan, without its handwriting.
                    if raw.FPDFTextObj_GetTextRenderMode(item) != raw.FPDF_TEXTRENDERMODE_INVISIBLE:
                        self.texts.append((box, item))
                case raw.FPDF_PAGEOBJ_IMAGE:
                    self.images.append(box)
                case raw.FPDF_PAGEOBJ_PATH:
                    if (
                        min(box.width, box.height) > _RULE_THICKNESS
                        and max(box.width, box.height) < _BOX_SIDES[1]
                    ):
                        self.small.append(box)
                    if (segments := raw.FPDFPath_CountSegments(item)) > _RULE_SEGMENTS:
                        self.outlines.append((box, segments))
                    elif box.height <= _RULE_THICKNESS < box.width:
                        self.rules.append(box)
                case raw.FPDF_PAGEOBJ_FORM:
                    own = raw.FS_MATRIX()
                    raw.FPDFPageObj_GetMatrix(item, own)
                    inner = pypdfium2.PdfMatrix.from_raw(own)
                    self.add(item, inner.multiply(matrix) if matrix else inner)


def check_graphics(page: pypdfium2.PdfPage, characters: pypdfium2.PdfTextPage, text: str) -> None:
    drawing = _Drawing()
    drawing.add(page.raw)
    sheet = _Box(*page.get_bbox())
    top, bottom = sheet.top - _TOP * sheet.height, sheet.bottom + _BOTTOM * sheet.height
    body = sheet._replace(top=top, bottom=bottom)
    images = [box for box in drawing.images if box.area_in(body)]

    # Summed, for a scanner may store a page in strips.
    if sum(box.area_in(sheet) for box in drawing.images) >= _SCAN_SHARE * sheet.area_in(sheet):
        # Typing on stationery also lies over a picture of a whole page, but one that is blank.
        is_typed = any(box.area_in(body) for box, _ in drawing.texts) or not is_brief(text)
        if images and not (drawing.texts and is_typed and _is_blank_behind(page, drawing)):
            raise UnreadableLetterError(_SCANNED)
    elif any(box.picture.may_be_body(is_brief(text)) for box in images):
        raise UnreadableLetterError(_SCANNED)

    # Some printer drivers draw each letter as an outline, or as a tiny image.
    drawn = len(images) + sum(segments for _, segments in drawing.outlines) / _GLYPH_SEGMENTS
    if drawn > max(_MAX_DRAWN_GLYPHS, len(text) / 2) and (not text or _is_spread(drawing, body)):
        raise UnreadableLetterError("a page of the PDF is drawn, and not typed")
    if any(_strikes_out(rule, characters) for rule in drawing.rules):
        raise UnreadableLetterError("the PDF has struck-out text")
    if _has_drawn_ticks(drawing.small[:_MAX_SMALL_SHAPES]):
        raise UnreadableLetterError("the PDF has boxes whose ticks are drawn, and not typed")


def _has_drawn_ticks(shapes: list[_Box]) -> bool:
    """Whether there are squares of one size, of which some have a shape more on them."""
    squares = [
        (box.width, sum(2 * each.area_in(box) > each.area_in(each) for each in shapes))
        for box in shapes
        if box.width >= _BOX_SIDES[0] and abs(box.width - box.height) < 0.1
    ]
    return any(abs(a - b) < 0.1 and m != n for (a, m), (b, n) in pairwise(sorted(squares)))


def _is_spread(drawing: _Drawing, body: _Box) -> bool:
    """Whether the shapes may be more than a logo at the top and a signature."""
    shapes = [*drawing.images, *(box for box, _ in drawing.outlines)]
    shapes = [box for box in shapes if box.area_in(body)]
    width = max((b.right for b in shapes), default=0) - min((b.left for b in shapes), default=0)
    return width > body.width / 3


def _is_blank_behind(page: pypdfium2.PdfPage, drawing: _Drawing) -> bool:
    """Draw the middle of the page without its text, and look for ink."""
    for _, item in drawing.texts:
        raw.FPDFTextObj_SetTextRenderMode(item, raw.FPDF_TEXTRENDERMODE_INVISIBLE)
    width, height = page.get_size()
    margins = (_SIDE * width, _BOTTOM * height, _SIDE * width, _TOP * height)
    scale = _INK_PIXELS / max(width, height)
    bitmap = page.render(scale, crop=margins, grayscale=True, draw_annots=False)
    pixels = bytes(bitmap.buffer)
    ink = len(pixels.translate(None, bytes(range(_INK_GREY, 256))))
    return ink <= _MAX_INK_SHARE * len(pixels)


def _strikes_out(rule: _Box, characters: pypdfium2.PdfTextPage) -> bool:
    """Through the middle of letters at both its ends, as no underline or table border is."""
    level = (rule.bottom + rule.top) / 2
    for x in (rule.left + 2, rule.right - 2):
        index = characters.get_index(x, level, 8, 0.1)
        if index is None or raw.FPDFText_GetUnicode(characters, index) == ord("_"):
            return False
        left, bottom, right, top = characters.get_charbox(index, loose=True)
        is_halfway_up = 0.33 < (level - bottom) / max(top - bottom, 1) < 0.65
        if not (is_halfway_up and left - 1.5 < x < right + 1.5):
            return False
    return True
