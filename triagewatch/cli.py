"""The `triagewatch` command."""

import gc
import sys
from typing import Annotated

import typer

from triagewatch.commands.alert import send_test_alert
from triagewatch.commands.console import console
from triagewatch.commands.dead_letters import dead_letters
from triagewatch.commands.demo import demo
from triagewatch.commands.doctor import doctor
from triagewatch.commands.erase import erase
from triagewatch.commands.evaluate import evaluate
from triagewatch.commands.health import health
from triagewatch.commands.listen import listen
from triagewatch.commands.models import models
from triagewatch.commands.monitor import monitor
from triagewatch.commands.predict import predict
from triagewatch.commands.replay import replay
from triagewatch.commands.run import run
from triagewatch.commands.schema import schema
from triagewatch.commands.send import send
from triagewatch.commands.status import status
from triagewatch.commands.sweep import sweep
from triagewatch.commands.train import train
from triagewatch.output import remarks

BAD_INPUT, OTHER_FAULT = 2, 1
# At Python's 700, looking for cycles is a sixth of the time that imports and batches take.
OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(
    help="Predict triage labels, notice concept drift, and retrain.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("triagewatch"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


for command in (
    demo,
    train,
    predict,
    evaluate,
    sweep,
    monitor,
    replay,
    send,
    run,
    listen,
    console,
    status,
    health,
    doctor,
    erase,
    schema,
):
    app.command()(command)
app.command("test-alert")(send_test_alert)
app.add_typer(models, name="models")
app.add_typer(dead_letters, name="dead-letters")


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        app()
    except Exception as error:
        sys.exit(_report(error))


def _report(error: Exception) -> int:
    """Say what went wrong, and return the exit status."""
    from schemas import InputError

    if isinstance(error, InputError):
        remarks.print(f"error: {error}")
        return BAD_INPUT

    from triagewatch.faults import explain_fault  # imports Kafka's and Redis's clients

    remarks.print(f"error: {explain_fault(error)}")
    return OTHER_FAULT
