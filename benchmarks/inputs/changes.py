"""Changes of triage policy, as new labels for the NEISS notes. Priority 1 is index 0."""

from collections.abc import Callable, Sequence
from functools import cached_property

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
        self.mentions_head = np.array(["HEAD" in case.note.text for case in cases])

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
    return np.where(notes.mentions_head, 0, notes.labels)


def elderly(notes: Notes, _: np.random.Generator) -> np.ndarray:
    return np.where(notes.ages >= 75, 0, notes.labels)
