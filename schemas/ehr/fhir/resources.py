"""FHIR resources, alone, in Bundles or one a line, and the references between them."""

import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from functools import cached_property
from typing import Any
from urllib.parse import parse_qs

from pydantic_core import from_json

from schemas.ehr.fhir.elements import Json, codes_in, dig, dig_each, first_time, text_at
from schemas.errors import InputError

REQUEST = "ServiceRequest"
ENCOUNTER = "Encounter"

# Where a letter, or what carries one, says which request it was sent with.
_TO_A_REQUEST = {
    "DocumentReference": ("context.related", "basedOn"),
    "Communication": ("basedOn", "about", "partOf"),
    "Media": ("basedOn",),
    "QuestionnaireResponse": ("basedOn",),
    "Task": ("focus", "basedOn"),
}
_TO_A_VISIT = ("encounter", "context.encounter", "context")
_HISTORY = re.compile(r"/_history/[^/]*$")
_KIND = re.compile(r"(?:^|/)([A-Z][A-Za-z]++)(?:/([^/?]++)$|\?(.*))")


@dataclass(repr=False, eq=False)
class Scope:
    """The resources that may refer to one another: those of a Bundle, or all that are in none."""

    bundle: Json | None = None
    members: list[Resource] = field(default_factory=list)
    by_address: dict[str, Resource | None] = field(default_factory=dict)
    by_subject: dict[str, list[Resource]] = field(default_factory=lambda: defaultdict(list))
    has_encounters: bool = False
    _back_references: dict[Resource, list[Resource]] | None = None

    def add(self, resource: Resource) -> None:
        self.members.append(resource)
        self.has_encounters |= resource.kind == ENCOUNTER
        self._back_references = None
        tokens = _tokens_in(resource.fields, resource.kind)
        for address in filter(None, (resource.url, resource.address, *tokens)):
            known = self.by_address.setdefault(address, resource)
            if known is None or known is resource:
                continue
            if (known := known.newest) is not resource.newest and not self._join(known, resource):
                # Several senders may share an address, and a guess could be another patient.
                self.by_address[address] = None
        if resource.subject:
            self.by_subject[resource.subject].append(resource)

    def _join(self, known: Resource, new: Resource) -> bool:
        """If they are versions of one resource, the older comes to stand for the newer."""
        is_history = _is_history(self.bundle or {})
        same_place = (known.kind, known.address, known.url) == (new.kind, new.address, new.url)
        is_listed_twice = same_place and (new.address or new.url) and (is_history or new.deleted)
        if not (
            is_listed_twice or known.fields == new.fields or (same_place and _is_same(known, new))
        ):
            return False
        before, now = (
            first_time(each.fields, "meta.lastUpdated", zone=UTC, lost=[]) for each in (known, new)
        )
        is_stale = now < before if before and now else 0 < new.version < known.version
        older, newer = (new, known) if is_stale else (known, new)
        if older.replaced_by is None:
            older.replaced_by = newer
        return True

    def pointing_to(self, target: Resource) -> list[Resource]:
        """What belongs to an Encounter, was sent with a request, or amends a document."""
        if self._back_references is None:
            self._back_references = defaultdict(list)
            latest = (member for member in self.members if not member.replaced_by)
            for each in (each for member in latest for each in (member, *member.contained)):
                for found in _owners_of(each):
                    self._back_references[found].append(each)
        return self._back_references.get(target.newest, [])

    @cached_property
    def with_unfiled_letters(self) -> set[str]:
        """The subjects of a Bundle's current documents that point to no request."""
        documents = (each for each in self.members if each.kind == "DocumentReference")
        return {
            each.subject
            for each in (documents if self.bundle else ())
            if each.status == "current" and all(o.kind != REQUEST for o in _owners_of(each))
        }

    @cached_property
    def focus(self) -> set[Resource]:
        """What a message is about."""
        headers = (each for each in self.members if each.kind == "MessageHeader")
        found = (each.resolve(focus) for each in headers for focus in dig(each.fields, "focus"))
        return set(filter(None, found))


@dataclass(repr=False, eq=False)
class Resource:
    fields: Json
    scope: Scope
    url: str = ""
    container: Resource | None = None
    deleted: bool = False  # it stands for a Bundle's DELETE
    replaced_by: Resource | None = None

    def __post_init__(self) -> None:
        self.kind = text_at(self.fields, "resourceType")
        self.status = text_at(self.fields, "status")
        self.subject = text_at(self.fields, "subject", "reference")
        self.address = (own := text_at(self.fields, "id")) and f"{self.kind}/{own}"

    @property
    def newest(self) -> Resource:
        """Its last version in the scope."""
        newest = self
        while newest.replaced_by:
            newest = newest.replaced_by
        if newest is not self:
            self.replaced_by = newest  # or a long history would be walked again and again
        return newest

    @property
    def version(self) -> int:
        """0 unless its server counts versions, as most do."""
        own = text_at(self.fields, "meta", "versionId")
        return int(own) if own.isdecimal() and len(own) <= 18 else 0

    @property
    def visit_pointer(self) -> Any:
        """R5's DocumentReference has it in `context` itself."""
        return next(iter(dig_each(self.fields, *_TO_A_VISIT)), None)

    @cached_property
    def patient(self) -> str:
        """Who it is about. It is empty if that cannot be compared with another's."""
        reference = self.fields.get("subject") or self.fields.get("patient")
        if (found := self.resolve(reference, "Patient")) and found.kind == "Patient":
            return "" if found.container else found.address or found.url
        match = _KIND.search(address_in(reference))
        return f"Patient/{match[2]}" if match and match[1] == "Patient" and match[2] else ""

    @property
    def is_modified(self) -> bool:
        """The standard forbids reading past these: they can reverse the meaning of the rest."""
        fields, bundle = self.fields, self.scope.bundle or {}
        rules = fields.get("implicitRules") or bundle.get("implicitRules")
        return bool(rules or fields.get("modifierExtension"))

    @cached_property
    def contained(self) -> list[Resource]:
        inner = dig(self.fields, "contained")
        return [
            Resource(each, self.scope, container=self) for each in inner if isinstance(each, dict)
        ]

    @cached_property
    def _contained_by_id(self) -> dict[str, Resource]:
        return {text_at(each.fields, "id"): each for each in self.contained}

    @property
    def related(self) -> list[Resource]:
        """Those that are about the same patient."""
        same = self.scope.by_subject.get(self.subject, [])
        return [each for each in (*same, *self.contained) if not (each.replaced_by or each.deleted)]

    def resolve(self, reference: Any, kind: str = REQUEST) -> Resource | None:
        """`kind` is for a reference by identifier that does not give its own."""
        if not reference:
            return None
        address, outer = address_in(reference), self.container or self
        if address.startswith("#"):
            return outer if address == "#" else outer._contained_by_id.get(address[1:])
        base = outer.url.removesuffix(outer.address) if outer.address else ""
        names = [base + address, address, f"urn:uuid:{address}"] if address else []
        if dig(reference, "identifier"):
            names += _tokens_in(reference, kind_in(reference) or kind)
        found = next((self.scope.by_address[n] for n in names if n in self.scope.by_address), None)
        return found and found.newest


def _owners_of(resource: Resource) -> Iterator[Resource]:
    fields, is_document = resource.fields, resource.kind == "DocumentReference"
    references = {
        ENCOUNTER: dig_each(fields, *_TO_A_VISIT) if is_document else dig(fields, "encounter"),
        REQUEST: dig_each(fields, *_TO_A_REQUEST.get(resource.kind, ())),
        "DocumentReference": [
            target
            for each in (dig(fields, "relatesTo") if is_document else ())
            if {"replaces", "appends"} & codes_in([each, dig(each, "code")])
            for target in dig(each, "target")
        ],
    }
    for kind, of_kind in references.items():
        for reference in of_kind:
            if (found := resource.resolve(reference, kind)) and found.kind == kind:
                yield found


def _is_same(one: Resource, other: Resource) -> bool:
    """Whether two resources at one address are surely of one sender and one patient."""
    sources = {source_of(one), source_of(other)}
    if len(sources) > 1 or one.subject != other.subject:
        return False
    ours, theirs = (set(_tokens_in(each.fields, "")) for each in (one, other))
    if ours and theirs:
        return bool(ours & theirs) and bool(one.address or one.url or ours == theirs)
    times = {text_at(each.fields, "meta", "lastUpdated") for each in (one, other)} - {""}
    are_versions = len(times) > 1 or len({one.version, other.version} - {0}) > 1
    if one.subject:
        return are_versions or one.kind == ENCOUNTER
    is_same_subject = one.fields.get("subject") == other.fields.get("subject")
    return are_versions and one.kind == ENCOUNTER and is_same_subject


def _tokens_in(value: Any, kind: str) -> list[str]:
    found = ((text_at(i, "system"), text_at(i, "value")) for i in dig(value, "identifier"))
    return [f"{kind}?{system}|{number}" for system, number in found if number]


def source_of(resource: Resource) -> str:
    return text_at(resource.fields, "meta", "source").partition("#")[0].rstrip("/")


def address_in(reference: Any) -> str:
    return _HISTORY.sub("", text_at(reference, "reference"))


def kind_in(reference: Any) -> str:
    """What a reference says that it points to, if it says."""
    match = _KIND.search(address_in(reference))
    return match[1] if match else text_at(reference, "type").rpartition("/")[2]


def resources_in(content: bytes, loose: Scope | None = None) -> list[Resource]:
    """With one `loose` scope for several files, a bulk export's references reach across them."""
    content = content.removeprefix(BOM_UTF8)
    try:
        documents = [from_json(content)]
    except ValueError as fault:
        documents = _one_a_line(content.splitlines(), fault)
    return list(_unpack([{"resource": each} for each in dig(documents)], loose or Scope()))


def _one_a_line(lines: Sequence[bytes], fault_of_whole: ValueError) -> list[Any]:
    documents: list[Any] = []
    for number, line in enumerate(lines, start=1):
        try:
            documents += [from_json(line)] if line.strip() else []
        except ValueError:
            where = f"line {number} is not whole" if documents else fault_of_whole
            raise InputError(f"Invalid JSON: {where}") from None
    return documents


def _unpack(entries: Sequence[Any], scope: Scope) -> Iterator[Resource]:
    for entry in entries:
        if text_at(entry, "request", "method") == "DELETE":
            if deletion := _deletion(entry, scope):
                scope.add(deletion)
                yield deletion
            continue
        for fields in dig(entry, "resource"):
            resource = Resource(fields, scope, text_at(entry, "fullUrl"))
            if not isinstance(fields, dict) or not resource.kind:
                raise InputError("resourceType: a resource has none")
            if _is_misspelt(resource.kind):  # or a referral would pass for some other resource
                raise InputError("resourceType: it is not spelt as in the standard")
            if resource.kind == "Bundle":
                inner = dig(fields, "entry")  # a history has the newest first
                yield from _unpack(inner[:: -1 if _is_history(fields) else 1], Scope(fields))
                continue
            if modifiers := entry.get("modifierExtension"):
                fields["modifierExtension"] = modifiers
            scope.add(resource)
            yield resource


def _is_history(bundle: Json) -> bool:
    return bundle.get("type") == "history"


def _deletion(entry: Json, scope: Scope) -> Resource | None:
    """As a last version that was entered in error, with the identifiers of the one before."""
    url = _HISTORY.sub("", text_at(entry, "fullUrl"))
    asked = _HISTORY.sub("", text_at(entry, "request", "url"))
    if not (match := _KIND.search(asked) or _KIND.search(url)):
        return None
    kind, own, query = match.groups()
    fields: Json = {"resourceType": kind, "id": own}
    if tokens := parse_qs(query or "").get("identifier"):
        system, _, number = tokens[0].rpartition("|")
        fields["identifier"] = [{"system": system, "value": number}]
    names = (url, f"{kind}/{own}", *_tokens_in(fields, kind))
    if known := next((scope.by_address[n] for n in names if n in scope.by_address), None):
        fields, url = known.newest.fields, known.url
    elif isinstance(sent := entry.get("resource"), dict):
        fields = fields | sent
    meta = {
        "source": text_at(fields, "meta", "source"),
        "lastUpdated": text_at(entry, "response", "lastModified") or None,
    }
    return Resource(fields | {"status": "entered-in-error", "meta": meta}, scope, url, deleted=True)


def _is_misspelt(kind: str) -> bool:
    is_in_another_case = any(
        kind != own and kind.lower() == own.lower() for own in (REQUEST, ENCOUNTER)
    )
    return is_in_another_case or not (kind.isascii() and kind.isalpha())
