"""The elements of a resource, read without trusting their shape."""

from datetime import datetime, tzinfo
from typing import Any

from dateutil.parser import isoparse

from schemas.base import EARLIEST, LATEST
from schemas.echo import OUR_MARKS
from schemas.ehr.subjects import Subject, subject_of

Json = dict[str, Any]

_WHOLE_DATE = len("2025-03-03")


def dig(value: Any, *path: str) -> list[Any]:
    """The values at a path, through any lists. What has the wrong shape has none."""
    for depth, name in enumerate(path):
        if isinstance(value, dict):
            value = value.get(name)
        elif isinstance(value, list):
            return [found for item in value for found in dig(item, *path[depth:])]
        else:
            return []
    if isinstance(value, list):
        return [found for item in value for found in dig(item)]
    return [] if value is None else [value]


def dig_each(value: Any, *paths: str) -> list[Any]:
    """The values at several dotted paths, such as R4's and R5's for one thing.

    >>> dig_each({"a": [{"b": 1}, {"b": 2}], "c": 3}, "a.b", "c", "d")
    [1, 2, 3]
    """
    return [found for path in paths for found in dig(value, *path.split("."))]


def text_at(value: Any, *path: str) -> str:
    for found in dig(value, *path):
        if isinstance(found, str):
            return found.strip()
    return ""


def codes_in(value: Any) -> set[str]:
    """Of Codings, CodeableConcepts or CodeableReferences."""
    found = dig_each(value, "code", "coding.code", "concept.coding.code")
    return {code.strip() for code in found if isinstance(code, str)}


def names_in(value: Any) -> str:
    """Every wording of some concepts, to search in."""
    paths = ("text", "display", "coding.display", "concept.text", "concept.coding.display")
    return "\n".join(name for name in dig_each(value, *paths) if isinstance(name, str))


def is_our_result(fields: Json) -> bool:
    return not OUR_MARKS.isdisjoint(codes_in(fields.get("code")))


def subject_in(name: Any) -> Subject:
    """Of an observation, a question or a section, by its concepts or its plain name."""
    if isinstance(name, str):
        return subject_of(name, ())
    codes = codes_in(name)  # a local one may be a name too
    return subject_of("\n".join((names_in(name), *sorted(codes))), codes)


def time_of(value: Any, zone: tzinfo) -> datetime | None:
    """A year or a month alone cannot put referrals in order, so it gives None."""
    if not isinstance(value, str):
        raise ValueError("it is not a time")
    try:
        time = datetime.fromisoformat(text := value.strip())
    except ValueError:
        try:
            time = isoparse(text)  # slower, but it knows more forms
        except OverflowError:
            raise ValueError("it is not a time") from None
    time = time if time.tzinfo else time.replace(tzinfo=zone)
    if not EARLIEST <= time < LATEST:
        raise ValueError("its year is not plausible")
    return time if len(text) >= _WHOLE_DATE else None


def first_time(fields: Json, *paths: str, zone: tzinfo, lost: list[str]) -> datetime | None:
    """A bad time loses only itself."""
    for path in paths:
        for value in dig(fields, *path.split(".")):
            try:
                if time := time_of(value, zone):
                    return time
            except ValueError:
                lost.append(f"{path} is not a time")
    return None
