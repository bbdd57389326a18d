"""Finds out what an attachment is, and reads it. Senders mislabel types, so the content decides."""

import codecs
import io
import re
from collections.abc import Callable

from schemas.letters.errors import DAMAGED, TOO_MANY_CHARACTERS, UnreadableLetterError
from schemas.letters.html_tags import KNOWN_TAGS
from schemas.letters.markup import render
from schemas.letters.rendering import has_lost_answers
from schemas.limits import MAX_RECORD_BYTES, MAX_TEXT_LENGTH

MAX_LETTER_BYTES = MAX_RECORD_BYTES  # a letter comes inside a record
# Markup up to this size takes well under a second at worst, and needs no process to stop it.
_MAX_UNGUARDED_BYTES = 64_000
_MAX_GARBLED_SHARE = 0.01  # a stray byte does not spoil a letter

_PDF = re.compile(rb"(?:\xef\xbb\xbf)?\s*%PDF-|.{0,1024}?%PDF-\d\.\d\s*%", re.S)
_OTHER_FORMATS = {
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|BM....\0\0\0\0|RIFF....WEBP": "an image",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a Word or other office file, or an archive",
    rb'(?:\xef\xbb\xbf)?[\s\[]*+\{\s*+"[^"]*+"\s*+:': "JSON, such as a server's error",
    rb"(?i:\s*+<.{,500}?<(?:title|h1)>(?:HTTP )?(?:Error |Status )?[45][02]\d[ :-]+"
    rb"(?:Not|Forbid|Unauth|Bad|Internal|Service|Gateway))": "a server's error page",
    rb"%!PS": "PostScript",
    rb"(?i:MIME-Version): ": "a MIME message",
    rb"\s*[A-Za-z\d+/]{60,}+[A-Za-z\d+/=\r\n]*+\s*\Z": "still encoded",
}
_NOT_READABLE = "it is not text, HTML, RTF, CDA or PDF"
_CHARSET = re.compile(r"""(?:charset|encoding)\s*=\s*["']?([\w.:-]{1,40})""", re.I)
_OWN_CHARSET = re.compile(rb"<(?:\?xml|meta)\s[^<>]*(?:charset|encoding)[^<>]*>", re.I)
_GARBLED = re.compile(r"[\0-\x08\x0e-\x19\x1b\x7f-\x84\x86-\x9f\ufffd]")
_ROOT = re.compile(
    r"(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE(?:[^>\[]|\[.*?\])*+>)*+"
    r"<(?P<tag>(?:[\w.-]+:)?(?P<name>[A-Za-z_][\w.-]*+))[\s/>]",
    re.S | re.I,
)


def read_letter(content: bytes, media_type: str = "") -> str:
    """The words of an attachment. Raises `UnreadableLetterError` unless it has them all.

    >>> read_letter(b"<p>Douleur \\xe0 l'effort</p>", "text/html; charset=iso-8859-1")
    "Douleur à l'effort"
    """
    if len(content) > MAX_LETTER_BYTES:
        raise UnreadableLetterError(f"it is larger than {MAX_LETTER_BYTES:,} bytes")
    if len(content) > _MAX_UNGUARDED_BYTES or _PDF.match(content):
        from schemas.letters.workers import read_in_worker

        return read_in_worker(content, media_type)
    return _checked(content, media_type, read_letter)


def read_unguarded(content: bytes, media_type: str) -> str:
    """For a worker, which has limits of time and memory, and one thread."""
    return _checked(content, media_type, read_unguarded)


def _checked(content: bytes, media_type: str, read_embedded: Callable[[bytes, str], str]) -> str:
    try:
        text = _words(content, media_type, read_embedded).strip()
    except UnreadableLetterError, ImportError, MemoryError:
        raise
    except Exception:  # a library's own message may quote the letter
        raise UnreadableLetterError(DAMAGED) from None
    if len(text) > MAX_TEXT_LENGTH:
        raise UnreadableLetterError(TOO_MANY_CHARACTERS)
    if not any(map(str.isalnum, text)):
        raise UnreadableLetterError("it has no text")
    if len(_GARBLED.findall(text)) > max(1, _MAX_GARBLED_SHARE * len(text)):
        raise UnreadableLetterError(_NOT_READABLE)
    if has_lost_answers(text):
        raise UnreadableLetterError("it has marks under Yes and No that cannot be told apart")
    return text


def _words(content: bytes, media_type: str, read_embedded: Callable[[bytes, str], str]) -> str:
    if _PDF.match(content):
        from schemas.letters.pdf import pdf_text

        return pdf_text(content)
    for signature, name in _OTHER_FORMATS.items():
        if re.match(signature, content, re.S):
            raise UnreadableLetterError(f"it is {name}")
    text = _decoded(content, media_type).strip("\ufeff\0\x1a").strip()
    if root := _ROOT.match(text):
        if root["name"] == "ClinicalDocument":
            from schemas.letters.cda import cda_text

            return cda_text(text, read_embedded)
        is_xml = text.startswith("<?xml") or text.endswith((f"</{root['tag']}>", "/>"))
        if is_xml and root["tag"].lower() not in KNOWN_TAGS:
            raise UnreadableLetterError("it is XML, but not a CDA document")
    return render(text).whole_text()


def _decoded(content: bytes, media_type: str) -> str:
    from schemas.encoding import encoding_of

    if content.lstrip().startswith(b"{\\rtf") and re.search(rb"\\bin\d", content):
        return content.decode("latin-1")  # \bin counts bytes
    unpadded = content.rstrip(b"\0")
    if b"\0" not in unpadded and b"\x1b" not in content:  # as UTF-16 and ISO 2022 have
        try:
            return unpadded.decode()
        except UnicodeDecodeError:
            pass
    own = _OWN_CHARSET.search(content[:2048])
    declared = _charset(media_type) or _charset(own[0].decode("latin-1") if own else "")
    if declared and declared.startswith("iso2022"):  # which looks like ASCII
        return content.decode(declared, "replace")
    if not (encoding := encoding_of(io.BytesIO(content), declared)):
        raise UnreadableLetterError(_NOT_READABLE)
    return content.decode(encoding, "replace")


def _charset(declaration: str) -> str | None:
    """None for what says nothing of bytes that are already known not to be UTF-8."""
    found = _CHARSET.search(declaration)
    try:
        name = codecs.lookup(found[1]).name if found else None
    except LookupError:
        return None
    if name in ("ascii", "utf-8", "idna", "punycode"):
        return None
    return "cp1252" if name == "iso8859-1" else name  # as browsers do, for Word's quotes
