"""What one check has found."""

from typing import Literal, NamedTuple


class Diagnosis(NamedTuple):
    check: str
    result: Literal["ok", "warning", "failed"]
    detail: str
    fix: str | None = None
