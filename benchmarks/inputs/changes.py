"""Changes of triage policy, as new labels for the NEISS notes. Priority 1 is index 0."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.tree import DecisionTreeClassifier

from classifier.cases import Case

LEVELS = 5
TREE_NOTES = 20  # as in the CDDM paper


class Notes:
    def __init__(self, cases: Sequence[Case]) -> None:
        self.cases = cases
        self.labels = np.array([int(case.label) - 1 for case in cases])
        self.ages = np.array([case.note.attributes["age"] for case in cases], float)
        self.sites = np.array([case.note.attributes["site"] for case in cases])
        self.sexes = np.array([str(case.note.attributes["sex"]) for case in cases])
        self.texts = np.array([case.note.text for case in cases], object)
        self.matching = cache(self._matching)

    def _matching(self, pattern: str) -> np.ndarray:
        return np.array([bool(re.search(pattern, text)) for text in self.texts])

    @cached_property
    def words(self) -> np.ndarray:
        counter = CountVectorizer(stop_words="english", min_df=10)
        return counter.fit_transform(case.note.text for case in self.cases)


def random_tree(notes: Notes, chance: np.random.Generator) -> np.ndarray:
    """A decision tree that was fitted to a few notes with random labels."""
    sample = chance.choice(len(notes.labels), TREE_NOTES, replace=False)
    tree = DecisionTreeClassifier(random_state=chance.integers(2**31))
    return tree.fit(notes.words[sample], chance.integers(LEVELS, size=TREE_NOTES)).predict(
        notes.words
    )


def moved(share: float, levels: int) -> Callable[[Notes, np.random.Generator], np.ndarray]:
    def change(notes: Notes, chance: np.random.Generator) -> np.ndarray:
        chosen = chance.random(len(notes.labels)) < share
        return (notes.labels + levels * chosen).clip(0, LEVELS - 1)

    return change


def head_injuries(notes: Notes, _: np.random.Generator) -> np.ndarray:
    return np.where(notes.matching("HEAD"), 0, notes.labels)


def elderly(notes: Notes, _: np.random.Generator) -> np.ndarray:
    return np.where(notes.ages >= 75, 0, notes.labels)


@dataclass(frozen=True)
class NewPathway:
    """Four in five of the notes that match get this priority, or with None go up a level."""

    pattern: str
    priority: int | None

    def __str__(self) -> str:
        return f"{self.pattern} {f'to {self.priority}' if self.priority else 'up a level'}"

    def __call__(self, notes: Notes, chance: np.random.Generator) -> np.ndarray:
        chosen = notes.matching(self.pattern) & (chance.random(len(notes.labels)) < 0.8)
        new = self.priority - 1 if self.priority else (notes.labels - 1).clip(0)
        return np.where(chosen, new, notes.labels)

    def is_named_by(self, terms: Sequence[str]) -> bool:
        return any(re.search(self.pattern, term.upper()) for term in terms[:1])


# The monitor was tuned on others: ladders, bicycles, eyes, chests, wrists and necks.
PATHWAYS = [
    NewPathway(r"\bDOGS?\b", 2),
    NewPathway("TRAMPOLINE", None),
    NewPathway(r"\bHIPS?\b", 2),
    NewPathway("SOCCER", 1),
    NewPathway(r"\bELBOWS?\b", 3),
    NewPathway(r"\bNOSE\b|NASAL", 2),
    NewPathway("KNIFE|KNIVES", 5),
    NewPathway("SHOWER|BATHTUB", None),
]
