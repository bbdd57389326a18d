"""The `triagewatch` command."""

import importlib
import importlib.util
import sys

import typer

from triagewatch.output import remarks

app = typer.Typer(
    help="Predict triage labels, notice concept drift, and retrain.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show variables, and so patient text
)
app.callback()(lambda: None)
for name in ("demo", "train", "predict", "evaluate", "monitor", "replay", "send", "run", "status"):
    if importlib.util.find_spec(f"triagewatch.commands.{name}"):
        app.command()(getattr(importlib.import_module(f"triagewatch.commands.{name}"), name))


def main() -> None:
    from schemas import InputError

    try:
        app()
    except InputError as error:
        remarks.print(f"error: {error}")
        sys.exit(2)
