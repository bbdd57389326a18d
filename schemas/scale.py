"""A model's classes: how a label is matched to one, and which are more urgent."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from xxhash import xxh64_intdigest

from schemas.errors import InputError
from schemas.limits import MAX_CLASSES, MAX_LABEL_LENGTH

# Digests of a label as written and as folded. A mis-mapped field can put a note in the label,
# so the monitor stores these and never the label itself.
Fingerprint = tuple[int, int]

_WHOLE_NUMBER = re.compile(r"^(\d+)[.,]0+$")
# ESI, ATS, CTAS and KTAS all count from 1, the most urgent.
_STANDARD_SCALES = [
    [f"{prefix}{level}" for level in range(1, levels + 1)]
    for prefix in ("", "p")
    for levels in (3, 4, 5)
]


def tidy(label: str) -> str:
    """Drop what a spreadsheet or a typist adds to a label.

    >>> tidy(" 3.0 "), tidy("0101")
    ('3', '0101')
    """
    return _WHOLE_NUMBER.sub(r"\1", label.strip())


def fold(label: str) -> str:
    """The form in which two spellings of one label are equal."""
    return tidy(label).casefold()


def fingerprint(label: str) -> Fingerprint:
    return xxh64_intdigest(label.encode()), xxh64_intdigest(fold(label).encode())


@dataclass(frozen=True)
class Scale:
    """The classes in the order of a model's probabilities.

    `urgency` lists them most urgent first, and is None where they have no known order.

    >>> scale = Scale.of(["routine", "soon", "urgent"], urgency=["Urgent", "soon", "routine"])
    >>> scale.index_of(" SOON"), scale.index_of("never"), scale.ranks
    (1, None, (2, 1, 0))
    """

    classes: tuple[str, ...]
    urgency: tuple[str, ...] | None = None

    @classmethod
    def of(cls, classes: Iterable[str], urgency: Sequence[str] | None = None) -> Self:
        """Order `classes` by `urgency`, or by their numbers if they are a standard scale."""
        scale = cls(tuple(classes))
        if not 2 <= len(scale.classes) <= MAX_CLASSES:
            raise InputError(f"a model needs 2 to {MAX_CLASSES} classes, not {len(scale.classes)}")
        if not urgency:
            return cls(scale.classes, scale._standard_urgency())
        # The list may name more: a small file can lack a rare level.
        order = [index for name in urgency if (index := scale.index_of(name)) is not None]
        if sorted(order) != list(range(len(scale.classes))):
            raise InputError(
                f"urgency must list each of the {len(scale.classes)} classes once, "
                f"most urgent first: {', '.join(scale.classes)}"
            )
        return cls(scale.classes, tuple(scale.classes[index] for index in order))

    @classmethod
    def from_labels(cls, labels: Iterable[str], urgency: Sequence[str] | None = None) -> Self:
        """Find the classes among labels, each under its most frequent spelling."""
        spellings: dict[str, str] = {}
        for label, _ in Counter(map(tidy, labels)).most_common():
            if len(label) > MAX_LABEL_LENGTH:
                raise InputError(
                    f"a label is longer than {MAX_LABEL_LENGTH} characters; "
                    "is this the right column?"
                )
            spellings.setdefault(fold(label), label)
        return cls.of(sorted(spellings.values()), urgency)

    @cached_property
    def ranks(self) -> tuple[int, ...] | None:
        """Each class's place in `urgency`: 0 is the most urgent."""
        return tuple(map(self.urgency.index, self.classes)) if self.urgency else None

    @property
    def is_standard(self) -> bool:
        """Whether the order is the usual "1 is most urgent", which commands say they assumed."""
        return self.urgency is not None and self.urgency == self._standard_urgency()

    @property
    def why_a_label_is_unknown(self) -> str:
        return f"label: it is not one of {', '.join(self.classes)}"

    def index_of(self, label: str) -> int | None:
        return self.find(fingerprint(label))

    def find(self, label: Fingerprint) -> int | None:
        as_written, folded = label
        return self._as_written.get(as_written, self._folded.get(folded))

    @cached_property
    def _as_written(self) -> dict[int, int]:
        return {fingerprint(name)[0]: index for index, name in enumerate(self.classes)}

    @cached_property
    def _folded(self) -> dict[int, int]:
        """Leaves out classes that differ only in spelling: those must be matched as written."""
        folded = [fingerprint(name)[1] for name in self.classes]
        return {digest: index for index, digest in enumerate(folded) if folded.count(digest) == 1}

    def _standard_urgency(self) -> tuple[str, ...] | None:
        in_order = sorted(self.classes, key=fold)
        return tuple(in_order) if list(map(fold, in_order)) in _STANDARD_SCALES else None
