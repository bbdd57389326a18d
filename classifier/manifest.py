"""What a model folder says about itself."""

import hashlib
import json
from typing import Any, Literal

import numpy as np
from more_itertools import unique_everseen
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from classifier.calibration.calibration import Calibration
from classifier.calibration.correction import Correction
from classifier.calibration.pathway import Pathway
from classifier.evaluation.metrics import Metrics
from classifier.evaluation.operating_point import OperatingPoint
from classifier.evaluation.under_triage import levels_under
from classifier.features import Feature, field_key
from classifier.training.config import Method
from schemas import Scale
from schemas.referrals import Approval

FORMAT_VERSION = 2
VERSION_LENGTH = 12  # hexadecimal digits, as in a short git hash


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class TextSettings(_Section):
    # Under a cased vocabulary, a note in capitals would take twice the tokens.
    lower_case: bool = True
    window_tokens: int = 128  # the length that Bio_ClinicalBERT was trained on
    max_windows: int = 8  # about 700 words, or a two-page letter


class Architecture(_Section):
    """The sizes of the BERT as kept, which may have fewer layers than the pretrained one."""

    depth: int
    width: int
    heads: int
    norm_epsilon: float


class NoteShape(_Section):
    words: int  # in the longest training notes
    marks: str  # their symbols and accented letters


class FamiliarityRules(_Section):
    """Which notes get no answer. The arrays that go with these are among the weights."""

    scripts: tuple[str, ...]  # of the training notes, as Unicode names them
    threshold: float  # the lowest score that is answered
    notes_repeat: bool  # so often that a copy of a training note is answered whatever it scores
    shape: NoteShape | None = None


class TrainingRecord(_Section):
    method: Method
    seed: int
    cases: int  # that the weights were fitted to
    unreadable_cases: int  # left out, as serving would refuse them
    refused_cases: int = 0  # of those held out to measure it; `metrics` leaves them out
    epochs: int  # behind the weights that were kept
    depth_chosen_from: int | None  # the encoder's own depth, if ours was chosen by probing


class Manifest(_Section):
    format_version: int = FORMAT_VERSION
    version: str = ""
    parent: str | None
    encoder: str
    scale: Scale
    architecture: Architecture
    text: TextSettings
    feature_encodings: tuple[Feature, ...]
    calibration: Calibration
    correction: Correction | None = None  # applied after it, in a recalibrated model
    pathways: tuple[Pathway, ...] = ()  # applied last
    calibration_cases: int
    operating_point: OperatingPoint | None
    familiarity: FamiliarityRules | None = None  # not in format 1
    training: TrainingRecord
    metrics: Metrics
    # None was trained on, but the calibration cases also chose the epoch, and so flatter.
    measured_on: Literal["test", "latest", "cross-validation", "calibration"]
    checksums: dict[str, str] = {}

    @property
    def depth(self) -> int:
        return self.architecture.depth

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the attributes that the model reads."""
        names = [feature.name for feature in self.feature_encodings]
        names += [name for pathway in self.pathways for name in pathway.attributes]
        return tuple(unique_everseen(names, key=field_key))

    @property
    def approval(self) -> Approval | None:
        """What the monitor holds it to from its first day, if its classes have an order."""
        if self.scale.ranks is None:
            return None
        confusion = np.array((self.metrics.suggested or self.metrics).confusion_matrix)
        classes, top = np.arange(len(confusion)), self.scale.ranks.index(0)
        under = confusion * (levels_under(self.scale, classes, classes[:, None]) > 0)
        return Approval(
            cases=confusion.sum(),
            under_triaged=under.sum(),
            most_urgent=confusion[top].sum(),
            most_urgent_missed=under[top].sum(),
        )

    def suggestions(self, rows: NDArray[np.float64]) -> NDArray[np.intp] | None:
        """The operating point's class for each row of probabilities, if the model has one."""
        return self.operating_point.suggest(rows, self.scale) if self.operating_point else None


def version_of(manifest: dict[str, Any]) -> str:
    """From the JSON as written, so that a field which a later release adds changes no version."""
    content = json.dumps({k: v for k, v in manifest.items() if k != "version"}, sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:VERSION_LENGTH]
