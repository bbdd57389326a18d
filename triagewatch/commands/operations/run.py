from typing import Annotated, Literal

from typer import Argument

from triagewatch.commands import options


def run(
    role: Annotated[
        Literal["inference", "monitor", "retrain", "results", "alerts", "all"],
        Argument(help="The service to run."),
    ],
    threads: options.Threads = None,
) -> None:
    """Run a live service until it is stopped. The monitor alone can watch any model."""
    from triagewatch.settings import load_settings
    from triagewatch.workflows.run_services import run_all, run_service

    settings = load_settings(threads=threads)
    if role == "all":
        run_all(settings)
    else:
        run_service(role, settings)
