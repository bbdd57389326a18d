"""The CDDM paper's streams. Four follow the generators of Tornado (Pesaranghader 2018)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy import sparse

from benchmarks.inputs import changes

CONCEPTS, CONCEPT_LENGTH = 4, 20_000
LABEL_NOISE = 0.1  # Tornado's default, as are the transitions' widths
ABRUPT, GRADUAL = 50, 500
BERNOULLI_LENGTH, BERNOULLI_NOISE = 1000, 0.2
REFERRALS, POLICY_LENGTH = 10_000, 2000
CIRCLES = ((0.2, 0.15), (0.4, 0.2), (0.6, 0.25), (0.8, 0.3))  # the centre's x, and the radius
LED_SWAPS, LED_COLUMNS = (0, 3, 1, 3), 24
LED_DIGITS = "1111110 0000110 1011011 1001111 0100111 1101101 1111101 1000110 1111111 1100111"
SEGMENTS = np.array([list(digit) for digit in LED_DIGITS.split()], int)

Records = tuple[np.ndarray, np.ndarray]  # features and labels
Concept = Callable[[int, Generator], Records]


@dataclass(frozen=True)
class Stream:
    features: sparse.csr_array  # from 0 to 1
    labels: np.ndarray
    classes: int
    concept_length: int

    @property
    def drifts(self) -> range:
        return range(self.concept_length, len(self.labels), self.concept_length)


def bernoulli(share: float, real: bool, chance: Generator) -> Stream:
    """P(x = 1) goes from `share` to 1 - `share`. A real drift also flips the label of x = 1."""
    after = np.arange(2 * BERNOULLI_LENGTH) >= BERNOULLI_LENGTH
    x = chance.random(len(after)) < np.where(after, 1 - share, share)
    flipped = (chance.random(len(after)) < BERNOULLI_NOISE) ^ (after & real)
    features = sparse.csr_array(x[:, None].astype(float))
    return Stream(features, (x & ~flipped).astype(int), 2, BERNOULLI_LENGTH)


def mixed(chance: Generator) -> Stream:
    def concept(swapped: bool, count: int, chance: Generator) -> Records:
        features = chance.random((count, 4))
        features[:, :2] = features[:, :2].round()
        v, w, x, y = features.T
        return features, (v + w + (y < 0.5 + 0.3 * np.sin(3 * np.pi * x)) >= 2) ^ swapped

    concepts = [_balanced(partial(concept, n % 2 == 1)) for n in range(CONCEPTS)]
    return _joined(concepts, 2, ABRUPT, chance)


def sine(chance: Generator) -> Stream:
    def concept(swapped: bool, count: int, chance: Generator) -> Records:
        points = chance.random((count, 2))
        return points, (points[:, 1] <= np.sin(points[:, 0])) ^ swapped

    concepts = [_balanced(partial(concept, n % 2 == 1)) for n in range(CONCEPTS)]
    return _joined(concepts, 2, ABRUPT, chance)


def circles(chance: Generator) -> Stream:
    def concept(centre: float, radius: float, count: int, chance: Generator) -> Records:
        points = chance.random((count, 2))
        return points, np.hypot(*(points - (centre, 0.5)).T) > radius

    concepts = [_balanced(partial(concept, *circle)) for circle in CIRCLES]
    # Tornado writes each transition one concept early, and the paper ran on Tornado's data.
    return _joined(concepts, 2, GRADUAL, chance, early=True)


def led(chance: Generator) -> Stream:
    def concept(columns: np.ndarray, count: int, chance: Generator) -> Records:
        digits = chance.integers(len(SEGMENTS), size=count)
        features = chance.integers(2, size=(count, LED_COLUMNS))
        features[:, : SEGMENTS.shape[1]] = SEGMENTS[digits]
        return features[:, columns], digits

    def layout(swaps: int) -> np.ndarray:
        columns = np.arange(LED_COLUMNS)
        for segment in chance.integers(SEGMENTS.shape[1], size=swaps):
            other = (segment + chance.integers(1, LED_COLUMNS)) % LED_COLUMNS
            columns[[segment, other]] = columns[[other, segment]]
        return columns

    concepts = [partial(concept, layout(swaps)) for swaps in LED_SWAPS]
    return _joined(concepts, len(SEGMENTS), GRADUAL, chance)


def referrals(notes: changes.Notes, chance: Generator) -> Stream:
    order = chance.permutation(len(notes.labels))
    blocks = order.reshape(-1, POLICY_LENGTH)
    labels = np.concatenate([changes.random_tree(notes, chance)[block] for block in blocks])
    counts = sparse.csr_array(sparse.hstack([notes.words, notes.ages[:, None]]))
    features = sparse.csr_array(counts / counts.max(axis=0).toarray())
    return Stream(features[order], labels, changes.LEVELS, POLICY_LENGTH)


def _balanced(concept: Concept) -> Concept:
    """Toss a coin for each record's class, then draw features until they have it."""

    def draw(count: int, chance: Generator) -> Records:
        wanted = chance.random(count) < 0.5
        features, labels = concept(count, chance)
        while (wrong := np.flatnonzero(labels != wanted)).size:
            features[wrong], labels[wrong] = concept(wrong.size, chance)
        return features, labels

    return draw


def _joined(
    concepts: Sequence[Concept], classes: int, width: int, chance: Generator, early: bool = False
) -> Stream:
    source = np.repeat(np.arange(len(concepts)), CONCEPT_LENGTH)
    share_new = 1 / (1 + np.exp(2 - 4 * np.arange(width) / width))
    for old in range(len(concepts) - 1):
        start = (old if early else old + 1) * CONCEPT_LENGTH
        source[start : start + width] = old + (chance.random(width) < share_new)

    drawn = [concept(int((source == n).sum()), chance) for n, concept in enumerate(concepts)]
    places = source.argsort(kind="stable").argsort()
    features = np.concatenate([features for features, _ in drawn], dtype=float)[places]
    labels = np.concatenate([labels for _, labels in drawn], dtype=int)[places]
    noisy = chance.choice(len(labels), int(LABEL_NOISE * len(labels)), replace=False)
    labels[noisy] = (labels[noisy] + chance.integers(1, classes, size=len(noisy))) % classes
    return Stream(sparse.csr_array(features), labels, classes, CONCEPT_LENGTH)
