import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from triagewatch.commands import options


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the demo's files and first model here.")
    ] = None,
    console: Annotated[
        bool, Option("--console", help="Pause with a candidate waiting, and open the console.")
    ] = False,
    port: options.ConsolePort = options.CONSOLE_PORT,
    seed: options.Seed = 0,
) -> None:
    """Tell the whole story with no servers: train, stream, drift, alarm, retrain, recover."""
    from triagewatch.console.server import serve_console
    from triagewatch.demo.demo import Demo

    with TemporaryDirectory() as scratch:
        walkthrough = Demo(
            out or Path(scratch), Path(scratch) / "home", seed, decide_by_hand=console
        )
        walkthrough.write_report(out / "report.html" if out else Path("triagewatch-demo.html"))
        if out:
            print(f"The referrals and the first model are in {out}.")
        if console:
            serve_console(
                walkthrough, "127.0.0.1", port, secret=None, in_browser=sys.stdout.isatty()
            )
