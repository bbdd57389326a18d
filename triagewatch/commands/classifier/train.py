from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option

from classifier.training.config import Method, Network, Optimiser
from triagewatch.commands import options
from triagewatch.commands.classifier import training_options as shared
from triagewatch.commands.classifier.training_options import PAPER, above_0_below_1
from triagewatch.output.progress import progress_bars


def train(
    file: options.File,
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    text: options.TextColumns = None,
    label: options.LabelColumn = "label",
    encoder: shared.EncoderName = None,
    parent: shared.Parent = None,
    features: shared.Features = None,
    depth: shared.Depth = "auto",
    urgency: options.Urgency = None,
    max_under_triage: Annotated[
        float | None,
        Option(
            metavar="R",
            callback=above_0_below_1,
            help="Also suggest a level that under-triages at most this share, such as 0.05.",
        ),
    ] = None,
    hold_out: Annotated[
        Literal["random", "latest"], Option(help="The tenth of the cases to measure the model on.")
    ] = "random",
    folds: Annotated[
        int | None, Option(min=2, max=20, help="Measure by cross-validation instead.")
    ] = None,
    group: shared.Group = None,
    received_at: options.ReceivedColumn = None,
    dates: options.Dates = None,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    network: Annotated[
        Network | None,
        Option(
            case_sensitive=False,
            help="The paper's head and procedure, tuning no layer, one or two.",
            rich_help_panel=PAPER,
        ),
    ] = None,
    optimiser: Annotated[
        Optimiser | None,
        Option(
            case_sensitive=False, show_default="adamw; the paper's, adam", rich_help_panel=PAPER
        ),
    ] = None,
    learning_rate: Annotated[
        float | None,
        Option(
            callback=above_0_below_1,
            show_default="0.0005; the paper's, 0.0001",
            rich_help_panel=PAPER,
        ),
    ] = None,
    dropout: Annotated[
        float | None, Option(min=0, max=0.9, show_default="0.15", rich_help_panel=PAPER)
    ] = None,
    epochs: shared.Epochs = None,
    patience: shared.PatienceEpochs = None,
) -> None:
    """Fine-tune and calibrate a model on labelled referrals."""
    config = shared.recipe_of(encoder, parent, features, depth)
    if folds and hold_out == "latest":
        raise BadParameter("it cannot go with --hold-out latest", param_hint="--folds")

    from triagewatch.files.columns import Columns
    from triagewatch.output.events import remark_on_urgency
    from triagewatch.output.metrics import print_training, remark_on_rows
    from triagewatch.settings import load_settings
    from triagewatch.workflows.train_and_predict import FileJob

    settings = load_settings(urgency=urgency, threads=threads)
    method = Method.of(
        network,
        optimiser=optimiser,
        learning_rate=learning_rate,
        dropout=dropout,
        epochs=epochs,
        patience=patience,
    )
    config = replace(
        config,
        urgency=settings.urgency,
        method=method,
        max_under_triage=max_under_triage,
        hold_out=hold_out,
        folds=folds,
        seed=seed,
        threads=settings.threads,
    )
    columns = Columns(text, label, received_at=received_at, dates=dates, encoding=encoding)
    with progress_bars() as progress:
        job = FileJob(file, columns, progress)
        model = job.train(out, config, group)
    remark_on_rows(job.problems)
    remark_on_urgency(model.scale, stated=bool(settings.urgency))
    print_training(model, out)
