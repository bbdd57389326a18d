from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from classifier.recipe import DEFAULT_ENCODER, Recipe
from triagewatch.commands import options
from triagewatch.output import progress_bars, remarks, results


def train(
    file: options.File,
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    text: options.TextColumns = None,
    label: options.LabelColumn = "label",
    encoder: Annotated[
        str | None,
        Option(metavar="NAME_OR_DIR", help="A pretrained BERT.", show_default=DEFAULT_ENCODER),
    ] = None,
    parent: Annotated[
        Path | None, Option("--from", metavar="MODEL_DIR", help="Fine-tune this model further.")
    ] = None,
    features: Annotated[
        str | None, Option(metavar="A,B", help="Columns to read beside the text.")
    ] = None,
    depth: Annotated[str, Option(metavar="auto|N", help="Encoder layers to keep.")] = "auto",
    urgency: options.Urgency = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
) -> None:
    """Fine-tune and calibrate a model on labelled referrals."""
    if depth != "auto" and not (depth.isdecimal() and int(depth)):
        raise BadParameter("give auto or a number of layers from 1", param_hint="--depth")
    if parent and encoder:
        raise BadParameter("--from keeps its model's encoder", param_hint="--encoder")

    from triagewatch.classifying import FileJob
    from triagewatch.columns import Columns
    from triagewatch.metrics_output import print_metrics, remark_on_rows, remark_on_urgency
    from triagewatch.settings import load_settings

    settings = load_settings(urgency=urgency, threads=threads)
    recipe = Recipe(
        encoder=DEFAULT_ENCODER if encoder is None else encoder,
        parent=parent,
        features=options.comma_list(features),
        depth=None if depth == "auto" else int(depth),
        urgency=settings.urgency,
        seed=seed,
        threads=settings.threads,
    )
    with progress_bars() as progress:
        job = FileJob(file, Columns(text, label), progress)
        model = job.train(out, recipe)

    remark_on_rows(job.tally)
    if unreadable := model.training.unreadable_cases:
        remarks.print(f"Left out {unreadable:,} with an empty or unreadable text.")
    remark_on_urgency(model.scale, stated=bool(settings.urgency))
    results.print(
        f"Model {model.version} is in {out}: {model.encoder} at depth {model.depth}, trained on "
        f"{model.training.cases:,} cases and calibrated on {model.calibration_cases:,}.\n",
        soft_wrap=True,
    )
    print_metrics(model.metrics, f"On {model.metrics.cases:,} other cases, which it did not use")
