"""What the classifier reads and what it learns from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

Value = str | int | float | bool | None
Progress = Callable[[str, int, int | None], None]  # stage, done, total


@dataclass(frozen=True)
class Note:
    """A referral's text and its structured fields."""

    text: str = field(repr=False)
    attributes: Mapping[str, Value] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Case:
    """A note with the clinician's label, which a mis-mapped field can fill with text too."""

    note: Note
    label: str = field(repr=False)
    group: str | None = field(default=None, repr=False)  # such as the patient; never split
    received_at: float | None = None
