"""One model's outcomes, in the order of judging, as columns."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from classifier.evaluation.under_triage import chances_of_under_triage, levels_under
from detectors.cohorts.affected import Cohort
from detectors.cohorts.memberships import Memberships
from schemas import Scale
from streams.monitoring.notes.notes import Notes

StoredColumns = dict[str, tuple[tuple[int, ...], bytes]]  # each one's shape and bytes, by name

NOT_SUGGESTED = -1
# Different patients do share a short note, such as "chest pain", and over weeks a templated one.
TERMS_OF_A_COPY, COPIED_WITHIN = 7, 10


def objects(items: Collection[object]) -> NDArray[np.object_]:
    """A column of them, even if they are tuples."""
    return np.fromiter(items, object, len(items))


def labelled_share(labelled: int, unlabelled: int) -> float:
    return labelled / max(1, labelled + unlabelled)


@dataclass(frozen=True)
class Outcomes:
    probabilities: NDArray[np.float64]
    labels: NDArray[np.int64]
    received_at: NDArray[np.float64]  # NaN in a file without times
    unjudged: NDArray[np.int64]  # how many of the model's referrals had so far had no label
    groups: NDArray[np.int16]  # a row an outcome
    assumed: NDArray[np.bool_]  # it had no label, and counts as agreed
    late: NDArray[np.bool_]  # it came after newer ones had been judged
    suggested: NDArray[np.int64]  # a class's index, or NOT_SUGGESTED
    referral_ids: NDArray[np.object_]  # empty once erased
    revised_at: NDArray[np.float64]  # for `Notes.look_up`
    # Each note's `Terms`. They are patient text, so they are never stored, and are then None.
    terms: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def __add__(self, later: Self) -> Self:
        width = max(self.groups.shape[1], later.groups.shape[1])
        first, second = vars(self._widened(width)), vars(later._widened(width))
        return type(self)(*(np.concatenate([first[name], second[name]]) for name in first))

    @property
    def wrong(self) -> NDArray[np.bool_]:
        return np.asarray(self.probabilities.argmax(axis=1) != self.labels)

    @property
    def labelled_share(self) -> float:
        """Of the model's referrals from the first of these to the last."""
        return labelled_share(int((~self.assumed).sum()), int(self.unjudged[-1] - self.unjudged[0]))

    @property
    def shown(self) -> NDArray[np.int64]:
        """The level that clinicians were shown."""
        likeliest = self.probabilities.argmax(axis=1)
        return np.where(self.suggested == NOT_SUGGESTED, likeliest, self.suggested)

    @property
    def has_note(self) -> NDArray[np.bool_]:
        return self.terms.astype(bool)

    @property
    def is_a_copy(self) -> NDArray[np.bool_]:
        """Of a note just before it, and so probably the same patient under another id."""
        notes = self.terms.tolist()
        return np.array(
            [
                len(note) >= TERMS_OF_A_COPY and note in notes[max(0, row - COPIED_WITHIN) : row]
                for row, note in enumerate(notes)
            ],
            bool,
        )

    @property
    def memberships(self) -> tuple[Memberships, Memberships]:
        """Of groups, and of terms."""
        return Memberships.of_table(self.groups), Memberships.of(self.terms.tolist())

    def levels_under(self, scale: Scale) -> NDArray[np.int64]:
        """A label that is only assumed shows no harm."""
        return levels_under(scale, self.shown, self.labels) * ~self.assumed

    def chances_of_under_triage(self, scale: Scale) -> NDArray[np.float64]:
        return chances_of_under_triage(scale, self.probabilities, self.shown)

    def within(self, cohort: Cohort) -> NDArray[np.bool_]:
        if cohort.terms:
            return cohort.among(*self.memberships)
        return np.asarray(np.isin(self.groups, cohort.groups).any(axis=1) | cohort.is_everyone)

    def of(self, cohort: Cohort) -> Self:
        return self if cohort.is_everyone else self[self.within(cohort)]

    def with_terms(self, notes: Notes) -> Self:
        """Look up again those that were not stored."""
        terms, unknown = self.terms.copy(), np.flatnonzero([each is None for each in self.terms])
        found = notes.look_up(
            self.referral_ids[unknown].tolist(), self.revised_at[unknown].tolist()
        )
        terms[unknown] = objects(notes.terms_of(found))
        return replace(self, terms=terms)

    @classmethod
    def restore(cls, classes: int, snapshot: StoredColumns) -> Self:
        """A column that was added since is blank."""
        size = snapshot["labels"][0][0] if snapshot else 0
        counts, times, flags = np.zeros(size, np.int64), np.zeros(size), np.zeros(size, bool)
        blank = cls(
            *(np.empty((size, classes)), counts, times, counts, np.empty((size, 0), np.int16)),
            *(flags, flags, counts + NOT_SUGGESTED, np.full(size, "", object), times),
            np.full(size, None),
        )
        columns: dict[str, Any] = {
            name: objects(msgspec.msgpack.decode(stored))
            if name == "referral_ids"
            else np.frombuffer(stored, getattr(blank, name).dtype).reshape(shape)
            for name, (shape, stored) in snapshot.items()
        }
        return replace(blank, **columns)

    def snapshot(self) -> StoredColumns:
        numbers = {name: column for name, column in vars(self).items() if column.dtype != object}
        ids = self.referral_ids.shape, msgspec.msgpack.encode(self.referral_ids.tolist())
        stored = {name: (column.shape, column.tobytes()) for name, column in numbers.items()}
        return stored | {"referral_ids": ids}

    def _widened(self, width: int) -> Self:
        if width == self.groups.shape[1]:
            return self
        return replace(
            self, groups=np.pad(self.groups, [(0, 0), (0, width - self.groups.shape[1])])
        )


def erase_from(snapshot: StoredColumns, referral_ids: Collection[str]) -> None:
    shape, stored = snapshot["referral_ids"]
    kept = ["" if id_ in referral_ids else id_ for id_ in msgspec.msgpack.decode(stored)]
    snapshot["referral_ids"] = shape, msgspec.msgpack.encode(kept)
