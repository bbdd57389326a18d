import itertools
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from classifier.training.config import Method, Network, Optimiser
from triagewatch.commands import options
from triagewatch.commands.classifier import training_options as shared
from triagewatch.output.progress import progress_bars
from triagewatch.output.terminal import print_table

if TYPE_CHECKING:
    from classifier.training.sweep import Summary

Levels = Annotated[str, Option(metavar="A,B", rich_help_panel=shared.PAPER)]


def sweep(
    file: options.File,
    text: options.TextColumns = None,
    label: options.LabelColumn = "label",
    journal: Annotated[
        Path, Option(metavar="FILE", help="Finished runs, so that a sweep can resume.")
    ] = Path("sweep.jsonl"),
    encoder: shared.EncoderName = None,
    parent: shared.Parent = None,
    features: shared.Features = None,
    depth: shared.Depth = "auto",
    group: shared.Group = None,
    network: Levels = "nn1,nn2,nn3",
    optimiser: Levels = "adam,adamw,sgd",
    learning_rate: Levels = "0.0001,0.0005,0.005",
    dropout: Levels = "0.15,0.2,0.25",
    seeds: Annotated[int, Option(min=1, help="Runs of each setting.")] = 10,
    epochs: shared.Epochs = None,
    patience: shared.PatienceEpochs = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Run the BCBC paper's grid of settings, or part of it, and compare them."""
    from pydantic import Field

    config = shared.recipe_of(encoder, parent, features, depth)
    grid = itertools.product(
        _levels(network, Network, "--network"),
        _levels(optimiser, Optimiser, "--optimiser"),
        _levels(learning_rate, Annotated[float, Field(gt=0, lt=1)], "--learning-rate"),
        _levels(dropout, Annotated[float, Field(ge=0, le=0.9)], "--dropout"),
    )
    methods = [
        Method.of(n, optimiser=o, learning_rate=r, dropout=d, epochs=epochs, patience=patience)
        for n, o, r, d in grid
    ]

    from classifier.training import sweep as sweeping
    from triagewatch.files.columns import Columns
    from triagewatch.settings import load_settings
    from triagewatch.workflows.train_and_predict import FileJob

    config = replace(config, threads=load_settings(threads=threads).threads)
    with progress_bars() as progress:
        job = FileJob(file, Columns(text, label, encoding=encoding), progress)
        cases = job.training_cases(config, group)
        runs = sweeping.sweep(cases, config, methods, range(seeds), journal, progress)
    for by in (sweeping.FACTORS, *zip(sweeping.FACTORS)):
        summaries = sweeping.summarise(runs, by)
        if len(by) > 1 or len(summaries) > 1:
            _print(summaries, by, as_json)


def _levels(option: str, kind: Any, name: str) -> list[Any]:
    from pydantic import TypeAdapter, ValidationError

    try:
        levels = map(TypeAdapter(kind).validate_python, options.comma_list(option.lower()) or [""])
        return list(dict.fromkeys(levels))
    except ValidationError as error:
        raise BadParameter(error.errors()[0]["msg"], param_hint=name) from None


def _print(summaries: Sequence[Summary], by: Sequence[str], as_json: bool) -> None:
    if as_json:
        for summary in summaries:
            print(json.dumps(asdict(summary)))
        return
    rows = [
        (
            *each.settings.values(),
            each.runs,
            _spread(each.accuracy, each.accuracy_deviation),
            _spread(each.f1, each.f1_deviation),
            f"{each.seconds:.1f}",
            None if each.p_value is None else f"{each.p_value:.2g}",
        )
        for each in summaries
    ]
    factors = [factor.replace("_", " ") for factor in by]
    print_table((*factors, "runs", "accuracy", "f1", "seconds", "p against the best"), rows)


def _spread(mean: float, deviation: float | None) -> str:
    return f"{mean:.3f}" + ("" if deviation is None else f" ± {deviation:.3f}")
