"""What a user may choose about training."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:  # the settings read this module, and load no numpy
    from classifier.calibration.pathway import Pathway

DEFAULT_ENCODER = "emilyalsentzer/Bio_ClinicalBERT"
# Fewer distinct cases would leave under ten to calibrate on.
MIN_CASES = 40

Network = Literal["nn1", "nn2", "nn3"]
Optimiser = Literal["adam", "adamw", "sgd"]
_TUNED_LAYERS = {"nn1": 0, "nn2": 1, "nn3": 2}


@dataclass(frozen=True)
class Method:
    """How the weights are fitted. Naming a `network` makes it the BCBC paper's in every part.

    Our own defaults were chosen on emergency-department notes and on synthetic referrals.
    """

    network: Network | None = None
    optimiser: Optimiser = "adamw"
    learning_rate: float = 5e-4
    dropout: float = 0.15
    epochs: int = 6
    patience: int = 3
    batch_cases: int = 32

    @classmethod
    def of(cls, network: Network | None = None, **choices: Any) -> Method:
        """The defaults that go with `network`, overridden by the choices that are not None."""
        defaults = cls()
        if network:  # the paper's best settings
            defaults = cls(network, "adam", 1e-4, 0.15, epochs=200, patience=10, batch_cases=16)
        return replace(defaults, **{k: v for k, v in choices.items() if v is not None})

    @property
    def tuned_layers(self) -> int:
        """Ours is one, as in NN2: the paper found it as good as NN3, at a tenth of the cost."""
        return _TUNED_LAYERS[self.network or "nn2"]


@dataclass(frozen=True)
class TrainingConfig:
    """How to train. With a `parent`, the encoder and depth are the parent's."""

    encoder: str = DEFAULT_ENCODER
    parent: Path | None = None
    features: tuple[str, ...] = ()  # attributes to read, besides any that the parent reads
    depth: int | None = None  # encoder layers to keep; None chooses
    urgency: tuple[str, ...] | None = None
    method: Method = Method()
    max_under_triage: float | None = None
    # The cases that the model is measured on. None is for a caller that has cases of its own.
    hold_out: Literal["random", "latest"] | None = "random"
    new_pathways: tuple[Pathway, ...] = ()  # to fit, besides any that the parent has
    folds: int | None = None  # cross-validate instead
    seed: int = 0
    threads: int | None = None
