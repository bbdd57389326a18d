"""Tells whether a file holds the cases that a model was trained on, without keeping them."""

import heapq
from collections.abc import Iterable, Sequence

from xxhash import xxh32_intdigest

from classifier.cases import Case
from schemas.scale import fold

SKETCH_SIZE = 64  # tells the share to within about a tenth


def digest(case: Case) -> int:
    words = " ".join(case.note.text.casefold().split())
    return xxh32_intdigest(f"{words}\0{fold(case.label)}".encode(errors="replace"))


def sketch(cases: Iterable[Case]) -> tuple[int, ...]:
    """The lowest digests, which are a random sample of the distinct cases."""
    return tuple(heapq.nsmallest(SKETCH_SIZE, set(map(digest, cases))))


def share_found(sample: Sequence[int], digests: Iterable[int]) -> float:
    return len(set(sample).intersection(digests)) / len(sample)
