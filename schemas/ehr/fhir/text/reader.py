"""Gathers a referral's text by following its references, and says what could not be read."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from schemas.ehr.fhir.elements import dig, is_our_result, subject_in, text_at
from schemas.ehr.fhir.path import label_values
from schemas.ehr.fhir.resources import ENCOUNTER, REQUEST, Resource, address_in, kind_in
from schemas.ehr.fhir.roles import encounter_of, has_reason
from schemas.ehr.fhir.text.findings import ADMINISTRATIVE, BACKGROUND, LETTERS, READERS, pieces_in
from schemas.ehr.fhir.text.pieces import Letter, Link, Piece, Unread, Weight
from schemas.ehr.fhir.text.sources import MAX_PIECES, Source, signs_of_more, source_in, sources_of
from schemas.ehr.intake import note_of
from schemas.ehr.mapping import EhrMapping
from schemas.errors import InputError
from schemas.letters import plain_text
from schemas.limits import MAX_LETTERS, MAX_PARTS, MAX_TEXT_LENGTH
from schemas.updates import Part

MAX_LINKS_DEEP = 6  # a plan's condition's report's panel's result is five

# Work that gives few words uses up room too, counted in characters.
_ROOM_FOR_A_PIECE = 10
_ROOM_FOR_A_LINK = 100
_ROOM_FOR_A_PDF = 20_000


class ReferralText(NamedTuple):
    text: str
    unread: str | None  # why it needs manual triage
    # A visit's text, by the resource that each part came in. A later record may have only some.
    parts: tuple[Part, ...] = ()

    def __repr__(self) -> str:
        return "ReferralText()"


@dataclass(repr=False)
class Gathered:
    """What has been found so far of one referral."""

    patient: str = ""
    lines: list[str] = field(default_factory=list)
    said: set[str] = field(default_factory=set)
    unread: list[Unread] = field(default_factory=list)
    seen: set[tuple[Resource, Weight]] = field(default_factory=set)
    length: int = 0
    pieces: int = 0
    letters: int = 0
    has_findings: bool = False  # a resource other than the referral gave words
    has_superseded: bool = False  # a document that was left out

    @property
    def is_full(self) -> bool:
        return self.length > MAX_TEXT_LENGTH or self.pieces > MAX_PIECES


@dataclass(repr=False)
class TextReader:
    """Of one record. `room` is for all its text, which references could make far larger than it."""

    mapping: EhrMapping
    lost: list[str]
    room: float = math.inf
    _findings: dict[Resource, list[Piece]] = field(default_factory=dict)  # many may cite one

    def read(self, referral: Resource) -> ReferralText:
        visit = referral if referral.kind == ENCOUNTER else encounter_of(referral)
        self.room -= len(visit.scope.pointing_to(visit)) if visit else 0
        return self._read(referral, sources_of(referral, self.mapping.fhir_text))

    def read_note(self, note: Resource) -> Part:
        """The part of its visit's text that it would be, had they come together."""
        source = source_in(note)
        text, unread, parts = self._read(note, [source])
        return parts[0] if parts else Part(place=source.place, text=text, unread=unread)

    def has_read(self, finding: Resource) -> bool:
        return finding in self._findings

    def _read(self, resource: Resource, sources: Iterable[Source]) -> ReferralText:
        if self.room < 0:
            raise InputError("the record has too much text; send fewer referrals in each")
        found, is_request = Gathered(resource.patient), resource.kind == REQUEST
        places: dict[str, Gathered] = {}
        for place, within, pieces in sources:
            lines, unread = len(found.lines), len(found.unread)
            self._gather(pieces, within, found, Weight.REASON, ())
            if not is_request:
                part = places.setdefault(place, Gathered())
                part.lines += found.lines[lines:]
                part.unread += found.unread[unread:]
        text = note_of(found.lines)
        self.room -= len(text) + _ROOM_FOR_A_PIECE * found.pieces
        if found.length > MAX_TEXT_LENGTH:
            return ReferralText(
                text[:MAX_TEXT_LENGTH], f"text: it is over {MAX_TEXT_LENGTH:,} characters"
            )
        if found.is_full or len(places) > MAX_PARTS:
            return ReferralText(text, "text: it has too many parts")
        least = Weight.SUPPORT if text else Weight.NONE
        if is_request and not _reason_in(found.unread, least):
            if found.has_superseded and not found.letters:
                why = "it is superseded, and its replacement was not sent"
                found.unread.append(Unread("DocumentReference", why))
            says_why = has_reason(resource) or found.has_findings
            found.unread += signs_of_more(resource, text, says_why)
        details = (each.element for each in found.unread if each.weight == Weight.DETAIL)
        self.lost += dict.fromkeys(f"a detail of {d.split()[0]} was not read" for d in details)
        parts = tuple(
            Part(place=place, text=note_of(part.lines), unread=_reason_in(part.unread))
            for place, part in places.items()
        )
        return ReferralText(text, _reason_in(found.unread, least), parts)

    def _gather(
        self,
        pieces: Iterable[Piece],
        within: Resource,
        found: Gathered,
        weight: Weight,
        trail: tuple[str, ...],
    ) -> None:
        """`trail` has the elements that led here, and `weight` is the least of theirs."""
        for piece in pieces:
            if found.is_full:
                return
            found.pieces += 1
            if isinstance(piece, str):
                if (line := piece.strip()) and line not in found.said:
                    found.length += len(line) + bool(found.lines)
                    found.lines.append(line)
                    found.said.add(line)
                    found.has_findings |= bool(trail)
            elif isinstance(piece, Unread):
                element = f"{trail[0]} ({piece.element})" if trail else piece.element
                found.unread.append(Unread(element, piece.why, min(weight, piece.weight)))
            elif isinstance(piece, Letter):
                inner = self._open(piece, found)
                self._gather(inner, within, found, min(weight, piece.weight), trail)
            else:
                self._follow(piece, within, found, weight, trail)

    def _open(self, letter: Letter, found: Gathered) -> list[Piece]:
        found.letters += 1
        if found.letters > MAX_LETTERS:
            return [Unread(letter.element, f"there are over {MAX_LETTERS} letters")]
        if not letter.is_read and text_at(letter.attachment, "data").startswith("JVBER"):  # %PDF
            self.room -= _ROOM_FOR_A_PDF
        return letter.pieces

    def _follow(
        self, link: Link, within: Resource, found: Gathered, weight: Weight, trail: tuple[str, ...]
    ) -> None:
        self.room -= _ROOM_FOR_A_LINK
        target = _target_of(link, within)
        kind = target.kind if target else kind_in(link.reference)
        is_background = link.weight == Weight.SUPPORT and kind in BACKGROUND
        weight = min(weight, Weight.DETAIL if is_background else link.weight)
        if link.is_url and not (target and kind in LETTERS):
            pieces: Iterable[Piece] = [
                Unread(link.element, "it is only a URL, which is not fetched")
            ]
        elif kind in ADMINISTRATIVE and not (target and kind in READERS):
            return
        elif not target or target.deleted:
            pieces = _unresolved(link, kind)
        elif is_our_result(target.fields):
            return
        elif kind not in READERS:
            pieces = [Unread(link.element, "it points to a kind of resource that is not read")]
        elif found.patient and target.patient not in ("", found.patient):
            pieces = [Unread(link.element, "what it points to is about another patient")]
        elif (target, weight) in found.seen:
            return
        elif len(trail) >= MAX_LINKS_DEEP:
            pieces = [Unread(link.element, f"it is over {MAX_LINKS_DEEP} references deep")]
        else:
            found.seen.add((target, weight))
            found.has_superseded |= target.status == "superseded"
            pieces, within, trail = self._pieces_in(target), target, (*trail, link.element)
        self._gather(pieces, within, found, weight, trail)

    def _pieces_in(self, finding: Resource) -> list[Piece]:
        if finding not in self._findings:
            try:
                is_label = finding.kind != "Task" and label_values(self.mapping.fhir_label, finding)
                pieces = [] if is_label else list(pieces_in(finding))
            except InputError:
                pieces = [Unread(finding.kind, "fhir_label fails on it, so it may be the label")]
            self._findings[finding] = pieces
        return self._findings[finding]


def _reason_in(unread: list[Unread], least: Weight = Weight.SUPPORT) -> str | None:
    reasons = (f"{each.element}: {each.why}"[:300] for each in unread if each.weight >= least)
    return "; ".join(list(dict.fromkeys(reasons))[:3]) or None


def _target_of(link: Link, within: Resource) -> Resource | None:
    if isinstance(link.reference, Resource):
        return link.reference
    if text_at(link.reference, "resourceType"):  # a site's path gave a whole resource
        return Resource(link.reference, within.scope, container=within.container or within)
    return within.resolve(link.reference, "DocumentReference")


def _unresolved(link: Link, kind: str) -> Iterator[Piece]:
    """The display of an unknown kind of resource may be a person's name."""
    points = bool(address_in(link.reference) or dig(link.reference, "identifier"))
    display = text_at(link.reference, "display")
    if (kind in READERS or not (kind or points)) and not (
        kind == "Observation" and subject_in(display) == "withheld"
    ):
        yield plain_text(display)
    if points or kind in LETTERS or not display:
        yield Unread(link.element, "what it points to was not sent with it")
