"""A message's clinical text, in parts that a later message can replace one by one."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter, itemgetter

from more_itertools import map_reduce
from xxhash import xxh64_hexdigest

from schemas.echo import without_statements
from schemas.ehr.hl7.message import NULL, Hl7Message, Segment
from schemas.ehr.hl7.observations import CODED_TYPES, CORRECTED, WITHDRAWN, Observation
from schemas.ehr.hl7.words import Words, letters_in, words_in
from schemas.ehr.mapping import EhrMapping, Place
from schemas.letters import UnreadableLetterError, whole_note
from schemas.limits import MAX_LETTERS, MAX_PARTS, MAX_TEXT_LENGTH
from schemas.updates import TOO_LONG, Part, PartKind

OBSERVED, VISIT_DESCRIPTION = Place("OBX", 5), Place("PV2", 12)
REASON_FIELDS = (Place("RF1", 14), Place("RF1", 10), Place("PV2", 3), Place("OBR", 31))
_LINES_OF_ONE = 5  # so many observations with one code are the lines of a note, and not siblings
_CODED_FIELDS = {("RF1", 3), ("RF1", 10), ("PV2", 3), ("DG1", 3), ("OBR", 4), ("OBR", 31)}


def parts_in(message: Hl7Message, mapping: EhrMapping, is_first: bool) -> tuple[Part, ...]:
    """The first message of a referral has its complaint, wherever it has text."""
    parts = _Parts(message, mapping, is_first).read()
    if "DSC" in message.by_name:
        parts.append(Part(place="DSC", unread="the text goes on in another message"))
    if len(parts) > MAX_PARTS or sum([len(part.text) for part in parts]) > MAX_TEXT_LENGTH:
        return (Part(place="too long", unread=TOO_LONG),)
    return tuple(parts)


class _Parts:
    def __init__(self, message: Hl7Message, mapping: EhrMapping, is_first: bool) -> None:
        self._message, self._mapping, self._is_first = message, mapping, is_first
        self._parts: list[Part] = []
        self._has_coded_reason = False
        ignored = mapping.ignored_codes
        self._observations = {
            each: Observation.of(each, is_ignored=not ignored.isdisjoint(each.codes))
            for each in message.by_name.get("OBX", ())
        }

    def read(self) -> list[Part]:
        for place in self._mapping.text_places:
            if not (segments := self._message.by_name.get(place.segment)):
                continue
            if place.segment == "OBX":
                self._add_observations(place)
            elif place.segment == "NTE":
                self._add_comments(place)
            elif place.segment == "DG1":
                self._add_diagnoses(place)
            elif filled := [each for each in segments if each.raw(place.field)]:
                self._add(str(place), filled, place, is_reason=place in REASON_FIELDS)
        observations = self._observations.values()
        # Whatever `hl7_text` says, or a referral would be triaged on its covering line.
        if attached := [each for each in observations if each.is_attachment and not each.is_hidden]:
            self._add_letters(attached)
        for each in observations:
            if each.status in WITHDRAWN and (each.is_attachment or each.subject != "withheld"):
                own = f"ED@{each.name}" if each.is_attachment else each.name + each.sibling
                self._parts += Part(place=own), Part(place=f"NTE@{each.name}")
        return self._parts

    def _add_observations(self, place: Place) -> None:
        readable, is_referral = [], self._message.kind == "REF"
        for segment in self._message.having(place):
            each = self._observations[segment]
            if each.is_hidden or each.is_attachment or not segment.raw(place.field):
                continue
            if place != OBSERVED or each.is_narrative or (is_referral and each.is_abnormal):
                readable.append(each)
            elif each.kind == "ST":
                self._message.lost.append("an OBX of type ST that is no note; see hl7_text")
        suffix = "" if place[:3] == OBSERVED[:3] else f"-{place.field}.{place.component}"
        for name, same in _by_name(readable).items():
            siblings = {"": same}
            if len(same) < _LINES_OF_ONE and not same[0].segment.raw(5).startswith(("{", "<")):
                siblings = map_reduce(same, attrgetter("sibling"))
            for sibling, lines in siblings.items():
                segments = [each.segment for each in lines]
                own = f"@{_digest_of(segments, place)}" if lines[0].is_addendum else ""
                self._add(name + sibling + suffix + own, segments, place, lines[0].is_reason)

    def _add_diagnoses(self, place: Place) -> None:
        """A visit's final one comes after triage, and gives the answer away."""
        is_visit_update = self._message.kind == "ADT" and not self._is_first
        diagnoses = [
            each
            for each in self._message.having(place)
            if each.raw(place.field) and not (is_visit_update and each.value(6) == "F")
        ]
        for number, same in map_reduce(diagnoses, lambda each: each.value(1)[:8] or "1").items():
            self._add(f"{place}#{number}", same, place, is_reason=False)

    def _add_comments(self, place: Place) -> None:
        """HL7 gives a comment no name by which to replace it, so each adds to those before."""
        for about, run in groupby(self._comments_with_subjects(), itemgetter(0)):
            comments = [comment for _, comment in run]
            deletes = [comment.raw(place.field) for comment in comments] == [NULL]
            name = f"NTE{about}" if deletes else f"NTE{about}@{_digest_of(comments, place)}"
            self._add(name, comments, place, is_reason=False)

    def _comments_with_subjects(self) -> Iterator[tuple[str, Segment]]:
        about: str | None = ""
        for segment in self._message.segments:
            if observation := self._observations.get(segment):
                about = None if observation.is_hidden else f"@{observation.name}"
            elif segment.name not in ("NTE", "PRT"):
                about = ""
            elif segment.name == "NTE" and about is not None:
                yield about, segment

    def _add(self, name: str, segments: list[Segment], place: Place, is_reason: bool) -> None:
        lines = [words for segment in segments for words in self._words_in(segment, place)]
        try:
            text = without_statements(whole_note("\n".join([line.text for line in lines])).strip())
        except UnreadableLetterError as why:
            self._parts.append(Part(place=name, unread=f"a note could not be read: {why}"))
            return
        is_coded = not self._mapping.hl7_text and all(line.is_bare_code for line in lines)
        self._has_coded_reason |= is_coded and is_reason
        kind: PartKind = "code" if is_coded else self._kind_of(place, is_reason)
        # An administrative code, a blank or a full stop does not delete what the field held.
        if any(map(str.isalnum, text)):
            self._parts.append(Part.of(name, text, kind))
        elif any(each.value(place.field, place.component or 1) == NULL for each in segments):
            self._parts.append(Part(place=name))

    def _kind_of(self, place: Place, is_reason: bool) -> PartKind:
        if place.segment == "NTE":
            return "complaint" if self._is_first and not self._has_coded_reason else "remark"
        is_chosen = self._mapping.hl7_text and place != OBSERVED
        is_main = is_chosen or (self._is_first and place != VISIT_DESCRIPTION)
        return "complaint" if is_reason or is_main else "remark"

    def _words_in(self, segment: Segment, place: Place) -> list[Words]:
        if place[:2] != OBSERVED[:2]:
            return words_in(segment, place, place[:2] in _CODED_FIELDS, self._message)
        observation = self._observations[segment]
        found = words_in(segment, place, observation.kind in CODED_TYPES, self._message)
        return [Words(observation.worded(text), is_bare_code) for text, is_bare_code in found]

    def _add_letters(self, attached: list[Observation]) -> None:
        """Senders file every kind of letter under one code, so only a correction replaces one."""
        letters = _by_name(attached)
        for name, same in letters.items():
            segments, most = [each.segment for each in same], MAX_LETTERS // len(letters)
            if same[0].status == CORRECTED or segments[0].raw(5) == NULL:
                self._parts.append(Part(place=f"ED@{name}"))
            place = f"ED@{name}@{_digest_of(segments, OBSERVED)}"
            try:
                part = Part.of(place, letters_in(segments, self._message, most))
            except UnreadableLetterError as why:
                part = Part(place=place, unread=f"a letter could not be read: {why}")
            self._parts.append(part)


def _by_name(observations: Iterable[Observation]) -> dict[str, list[Observation]]:
    return map_reduce(observations, attrgetter("name"))


def _digest_of(segments: list[Segment], place: Place) -> str:
    written = "\n".join([each.raw(place.field).strip() for each in segments])
    return xxh64_hexdigest(written.encode(errors="replace"))
