"""What a model keeps about its training notes, and the refusals that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from classifier.familiarity import score
from classifier.familiarity.scripts import LATIN, is_in_another_script, script_of
from classifier.familiarity.shape import has_shape
from classifier.familiarity.vocabulary import Vocabulary, WordKind
from classifier.manifest import FamiliarityRules, Manifest
from classifier.model_folder import WEIGHTS
from classifier.tokens import Reading
from classifier.training.leakage import SEEN, digest_of

OTHER_SCRIPT = "the text is in a script that the model was not trained on"
UNFAMILIAR_TEXT = "the text is unlike the notes that the model was trained on"

# However high the model's own notes score, a plainly clinical note in another style is to be
# answered. On the benchmark's development set, 95% of unreadable inputs score below this.
MAX_THRESHOLD = 0.0
# A list teaches few words, so a new complaint may score this much lower if it has a technical term,
# or at least two words. A placeholder is mostly one everyday word. Both were chosen on KTAS.
TERM_ALLOWANCE, PHRASE_ALLOWANCE = 2.5, 0.5
# Below this share of different notes, a site picks its complaints from a list. Among free text
# only junk repeats, so there it is no sign of an ordinary note.
MAX_DIFFERENT_SHARE = 0.8
# For a folder with no threshold of its own, from the benchmark's development set. Ordinary notes
# score lower under a model that had few of them, and lowest if they are complaints from a list.
FORMAT_1_THRESHOLD, FORMAT_1_SMALL_THRESHOLD, FORMAT_1_LIST_THRESHOLD = 1.0, 0.0, -2.5
SMALL_MODEL_CASES = 800

_PREFIX = "familiar."
_STORED = ("uses", "topicality", "word_sums", "axes")


@dataclass(frozen=True)
class Familiarity:
    rules: FamiliarityRules
    vocabulary: Vocabulary
    classes: Sequence[str]
    seen: NDArray[np.uint32]  # the digests of the training cases
    uses: NDArray[np.float32] = field(repr=False)  # notes with each piece, or 0 if they are few
    topicality: NDArray[np.float32] = field(repr=False)
    # These two have a row for each of `context`'s contrasts. Format 1 has neither.
    word_sums: NDArray[np.float32] | None = field(default=None, repr=False)
    axes: NDArray[np.float32] | None = field(default=None, repr=False)

    @classmethod
    def load(cls, folder: Path, manifest: Manifest, vocabulary: Vocabulary) -> Self | None:
        """None for the paper's network in format 1, which kept no trace of its notes' words."""
        classes = manifest.scale.classes
        with safe_open(folder / WEIGHTS, "numpy") as stored:
            seen = stored.get_tensor(SEEN)
            if rules := manifest.familiarity:
                arrays = (stored.get_tensor(_PREFIX + name) for name in _STORED)
                return cls(rules, vocabulary, classes, seen, *arrays)
            if manifest.training.method.network:
                return None
            # The bag of words has a weight for just those pieces that enough notes had.
            common = stored.get_tensor("words.weight").any(axis=0)[: len(vocabulary.spelled)]
            embeddings = stored.get_tensor("embeddings.word_embeddings.weight")
        return cls.of_pieces(vocabulary, classes, seen, manifest.training.cases, common, embeddings)

    @classmethod
    def of_pieces(
        cls,
        vocabulary: Vocabulary,
        classes: Sequence[str],
        seen: NDArray[np.uint32],
        cases: int,
        common: NDArray[np.bool_],
        embeddings: NDArray[np.float32],
    ) -> Self:
        """From the little that format 1 says about its training notes."""
        uses = common.astype(np.float32)
        words = np.flatnonzero(common & vocabulary.alphabetic)
        scripts = {script_of(vocabulary.spelled[piece][0]) for piece in words} or {LATIN}
        repeats = len(seen) < MAX_DIFFERENT_SHARE * cases
        threshold = FORMAT_1_SMALL_THRESHOLD if cases < SMALL_MODEL_CASES else FORMAT_1_THRESHOLD
        rules = FamiliarityRules(
            scripts=tuple(sorted(scripts)),
            threshold=FORMAT_1_LIST_THRESHOLD if repeats else threshold,
            notes_repeat=repeats,
        )
        return cls(rules, vocabulary, classes, seen, uses, vocabulary.topicality(uses, embeddings))

    @cached_property
    def _pieces(self) -> score.PieceFacts:
        distinctiveness = self.vocabulary.distinctiveness(self.uses)
        return score.PieceFacts(self.vocabulary, self.uses > 0, distinctiveness, self.topicality)

    def arrays(self) -> dict[str, NDArray[np.float32]]:
        """What goes among the model's weights."""
        return {_PREFIX + name: getattr(self, name) for name in _STORED}

    def scores(
        self, readings: Sequence[Reading], states: Sequence[NDArray[np.float32]]
    ) -> NDArray[np.float64]:
        """`states` has the encoder's vector for each token, in any number of batches."""
        along = None
        if self.axes is not None:
            directions, zeros = self.axes[:, :-1], self.axes[:, -1]
            along = np.concatenate([batch @ directions.T for batch in states]) - zeros
        return score.scores(self._pieces, readings, along)

    def refusals(
        self, readings: Sequence[Reading], states: Sequence[NDArray[np.float32]]
    ) -> list[str | None]:
        return list(map(self._refusal, readings, self.scores(readings, states), strict=True))

    def _refusal(self, reading: Reading, score: float) -> str | None:
        if is_in_another_script(reading.text, self.rules.scripts):
            return OTHER_SCRIPT
        is_familiar = score >= max(self.rules.threshold, MAX_THRESHOLD) or (
            score >= self.rules.threshold - self._allowance(reading)
            and has_shape(reading.text, self.rules.shape)
        )
        return None if is_familiar or self._is_on_the_list(reading.text) else UNFAMILIAR_TEXT

    def _allowance(self, reading: Reading) -> float:
        if not (self.rules.notes_repeat and self.rules.shape):
            return 0.0
        kinds = self.vocabulary.spell([reading]).kinds
        return TERM_ALLOWANCE if WordKind.SPLIT in kinds else PHRASE_ALLOWANCE * (len(kinds) > 1)

    def _is_on_the_list(self, text: str) -> bool:
        digests = [digest_of(text, label) for label in self.classes]
        return self.rules.notes_repeat and bool(np.isin(digests, self.seen).any())
