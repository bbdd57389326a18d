"""What a user may choose about training."""

from dataclasses import dataclass
from pathlib import Path

DEFAULT_ENCODER = "emilyalsentzer/Bio_ClinicalBERT"
# Fewer distinct cases would leave under ten to calibrate on.
MIN_CASES = 40


@dataclass(frozen=True)
class Recipe:
    """How to train. With a `parent`, the encoder and depth are the parent's."""

    encoder: str = DEFAULT_ENCODER
    parent: Path | None = None
    features: tuple[str, ...] = ()  # attributes to read, besides any that the parent reads
    depth: int | None = None  # encoder layers to keep; None chooses
    urgency: tuple[str, ...] | None = None
    seed: int = 0
    threads: int | None = None
    test_split: bool = True  # False if the caller judges the model on cases of its own
