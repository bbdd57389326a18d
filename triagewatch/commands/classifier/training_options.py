"""The options that `train` and `sweep` share."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from classifier.training.config import DEFAULT_ENCODER, TrainingConfig
from triagewatch.commands.options import comma_list

PAPER = "The paper's method"

EncoderName = Annotated[
    str | None,
    Option(metavar="NAME_OR_DIR", help="A pretrained BERT.", show_default=DEFAULT_ENCODER),
]
Parent = Annotated[
    Path | None, Option("--from", metavar="MODEL_DIR", help="Fine-tune this model further.")
]
Features = Annotated[str | None, Option(metavar="A,B", help="Columns to read beside the text.")]
Depth = Annotated[str | None, Option(metavar="auto|N", help="Encoder layers to keep.")]
Group = Annotated[
    str | None,
    Option(metavar="COL", help="Keep rows that share this, such as a patient, on one side."),
]
Epochs = Annotated[
    int | None,
    Option(min=1, help="At most.", show_default="6; the paper's, 200", rich_help_panel=PAPER),
]
PatienceEpochs = Annotated[
    int | None,
    Option(
        min=1,
        help="Stop after this many epochs with no gain.",
        show_default="3; the paper's, 10",
        rich_help_panel=PAPER,
    ),
]


def recipe_of(
    encoder: str | None, parent: Path | None, features: str | None, depth: str | None
) -> TrainingConfig:
    layers = int(depth) if depth and depth.isdecimal() else None
    if not layers and depth not in (None, "auto"):
        raise BadParameter("give auto or a number of layers from 1", param_hint="--depth")
    if parent and encoder:
        raise BadParameter("--from keeps its model's encoder", param_hint="--encoder")
    name = DEFAULT_ENCODER if encoder is None else encoder
    return TrainingConfig(name, parent, comma_list(features), layers)


def above_0_below_1(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise BadParameter("give a number above 0 and below 1")
    return value
