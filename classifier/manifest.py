"""What a model folder says about itself."""

import hashlib
import json
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from classifier.calibration import Calibration
from classifier.features import Feature
from classifier.metrics import Metrics
from schemas import Scale

FORMAT_VERSION = 1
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


class TrainingRecord(_Section):
    seed: int
    cases: int  # that the weights were fitted to
    unreadable_cases: int  # left out, as serving would refuse them
    tuned_layers: int
    epochs: int  # behind the weights that were kept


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
    calibration_cases: int
    training: TrainingRecord
    metrics: Metrics
    # Neither was trained on, but the calibration cases also chose the epoch, and so flatter.
    measured_on: Literal["test", "calibration"]
    checksums: dict[str, str] = {}

    @property
    def depth(self) -> int:
        return self.architecture.depth

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the attributes that the model reads."""
        return tuple(feature.name for feature in self.feature_encodings)

    def sealed(self) -> Self:
        """This manifest under the version that its content, checksums included, gives it."""
        content = json.dumps(self.model_dump(mode="json", exclude={"version"}), sort_keys=True)
        version = hashlib.sha256(content.encode()).hexdigest()[:VERSION_LENGTH]
        return self.model_copy(update={"version": version})
