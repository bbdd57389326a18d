"""The `triagewatch` command."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from triagewatch.commands.classifier.evaluate import evaluate
from triagewatch.commands.classifier.predict import predict
from triagewatch.commands.classifier.sweep import sweep
from triagewatch.commands.classifier.train import train
from triagewatch.commands.demo import demo
from triagewatch.commands.ehr.dead_letters import dead_letters
from triagewatch.commands.ehr.erase import erase
from triagewatch.commands.ehr.listen import listen
from triagewatch.commands.ehr.schema import schema
from triagewatch.commands.ehr.send import send
from triagewatch.commands.ehr.serve import serve
from triagewatch.commands.monitoring.alert import send_test_alert
from triagewatch.commands.monitoring.console import console
from triagewatch.commands.monitoring.incidents import incidents
from triagewatch.commands.monitoring.monitor import monitor
from triagewatch.commands.monitoring.replay import replay
from triagewatch.commands.monitoring.report import report
from triagewatch.commands.monitoring.status import status
from triagewatch.commands.operations.doctor import doctor
from triagewatch.commands.operations.health import health
from triagewatch.commands.operations.models import models
from triagewatch.commands.operations.restore import archive, backup, restore
from triagewatch.commands.operations.run import run
from triagewatch.output.terminal import remarks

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


def _use_settings_file(path: Path | None) -> None:
    if path:
        from triagewatch.settings import use_settings_file

        use_settings_file(path)


@app.callback()
def _options(
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            callback=_use_settings_file,
            expose_value=False,
            help="The settings file.",
            show_default="triagewatch.toml",
        ),
    ] = None,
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
    serve,
    console,
    status,
    report,
    health,
    doctor,
    backup,
    restore,
    erase,
    schema,
):
    app.command()(command)
app.command("test-alert")(send_test_alert)
app.add_typer(models, name="models")
app.add_typer(incidents, name="incidents")
app.add_typer(archive, name="archive")
app.add_typer(dead_letters, name="dead-letters")


def _with_config_everywhere(command: Any, option: Any = None) -> Any:
    option = option or next(each for each in command.params if each.name == "config")
    for each in getattr(command, "commands", {}).values():
        each.params.append(option)
        _with_config_everywhere(each, option)
    return command


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        _with_config_everywhere(typer.main.get_command(app))()
    except Exception as error:
        sys.exit(_report(error))


def _report(error: Exception) -> int:
    """Say what went wrong, and return the exit status."""
    from schemas import InputError

    if isinstance(error, InputError):
        remarks.print(f"error: {error}")
        return BAD_INPUT

    from triagewatch.output.errors import explain_fault  # imports Kafka's and Redis's clients

    remarks.print(f"error: {explain_fault(error)}")
    return OTHER_FAULT
