"""A change of policy for some referrals, laid over a model that is right about the rest.

A dozen cases cannot teach a network a new pathway, but they can fit this.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh64_intdigest

from classifier.cases import Note
from schemas import Scale
from schemas.groups import groups_in
from schemas.terms import MIN_REFERRALS_A_TERM, term_of, words_in

MIXTURE_STEPS = 100
# Imagined cases: that the model is left as it is, and for each way of moving a label.
STAYING_CASES, MOVING_CASES = 1.0, 0.01


@dataclass(frozen=True)
class Pathway:
    """For notes with any of these terms or groups: the shares of each class that become each class.

    Terms and groups are kept as digests, as a feature's values are.
    """

    terms: tuple[int, ...]
    groups: tuple[tuple[str, int], ...]  # each with its attribute
    moves: tuple[tuple[float, ...], ...] = ()

    def covers(self, note: Note) -> bool:
        if self.groups and not groups_of(note, self.attributes).isdisjoint(self.groups):
            return True
        return bool(self.terms) and not terms_of(note).isdisjoint(self.terms)

    @property
    def attributes(self) -> list[str]:
        return [attribute for attribute, _ in self.groups]

    def fitted(self, rows: NDArray[np.float64], labels: NDArray[np.int64], scale: Scale) -> Self:
        """A mixture of staying, going to one class, and moving one level."""
        ways = _ways(scale)
        chances = np.einsum("np,wpn->nw", rows, ways[:, :, labels]) + 1e-12
        prior = np.array([STAYING_CASES] + [MOVING_CASES] * (len(ways) - 1))
        shares = np.full(len(ways), 1 / len(ways))
        for _ in range(MIXTURE_STEPS):  # expectation and maximisation
            origins = chances * shares
            counts = (origins / origins.sum(axis=1, keepdims=True)).sum(axis=0) + prior
            shares = counts / counts.sum()
        return replace(self, moves=tuple(map(tuple, np.tensordot(shares, ways, 1).tolist())))


def terms_of(note: Note) -> set[int]:
    return {_digest(term_of(word)) for word in words_in(note.text)}


def groups_of(note: Note, attributes: Sequence[str]) -> set[tuple[str, int]]:
    return {
        (name, _digest(group)) for name, group in groups_in(note.attributes, attributes).items()
    }


def with_new(new: Sequence[Pathway], old: Sequence[Pathway]) -> tuple[Pathway, ...]:
    """The new come first, and so win. An old one that they cover whole is dropped."""
    covered = {each for pathway in new for each in (*pathway.terms, *pathway.groups)}
    return *new, *(each for each in old if not covered.issuperset((*each.terms, *each.groups)))


def pathway_numbers(pathways: Sequence[Pathway], notes: Sequence[Note]) -> NDArray[np.intp]:
    """For each note, the first that covers it, or else -1."""
    firsts = (next((n for n, p in enumerate(pathways) if p.covers(note)), -1) for note in notes)
    return np.fromiter(firsts, np.intp, len(notes))


def follow_pathways(
    pathways: Sequence[Pathway], notes: Sequence[Note], rows: NDArray[np.float64]
) -> NDArray[np.float64]:
    if not pathways:
        return rows
    rows, numbers = rows.copy(), pathway_numbers(pathways, notes)
    for number, pathway in enumerate(pathways):
        # A class that the model has gained since stays as it is.
        moves, known = np.eye(rows.shape[1]), len(pathway.moves)
        moves[:known, :known] = pathway.moves
        rows[numbers == number] = (rows[numbers == number] @ moves).clip(max=1)
    return rows


def refit_pathways(
    pathways: Sequence[Pathway],
    notes: Sequence[Note],
    rows: NDArray[np.float64],
    labels: NDArray[np.int64],
    scale: Scale,
) -> tuple[Pathway, ...]:
    """`rows` are the model's without them. One with too few cases stays as it was, if it was."""
    numbers, refitted = pathway_numbers(pathways, notes), []
    for number, pathway in enumerate(pathways):
        own = (numbers == number) & ~np.isnan(rows[:, 0])
        enough = own.sum() >= MIN_REFERRALS_A_TERM
        refitted.append(pathway.fitted(rows[own], labels[own], scale) if enough else pathway)
    return tuple(pathway for pathway in refitted if pathway.moves)


def _digest(text: str) -> int:
    return xxh64_intdigest(text.encode(errors="replace")) >> 11  # JSON's readers keep 53 bits


def _ways(scale: Scale) -> NDArray[np.float64]:
    same = np.eye(len(scale.classes))
    ways = [same, *(np.tile(row, (len(same), 1)) for row in same)]
    if scale.ranks:
        ranks = np.array(scale.ranks)
        ways += [same[ranks.argsort()[(ranks + by).clip(0, len(same) - 1)]] for by in (-1, 1)]
    return np.array(ways)
