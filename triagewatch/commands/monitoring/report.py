from pathlib import Path
from typing import Annotated

from typer import Option


def report(
    month: Annotated[
        str | None, Option(metavar="YYYY-MM", show_default="last month", help="The month.")
    ] = None,
    first: Annotated[str | None, Option("--from", metavar="DATE", help="Or the first day.")] = None,
    last: Annotated[
        str | None, Option("--to", metavar="DATE", show_default="today", help="And the last.")
    ] = None,
    out: Annotated[Path, Option(metavar="FILE.html")] = Path("safety-report.html"),
) -> None:
    """Write a report on a period at the live site, to print for a safety meeting."""
    from triagewatch.console.live_site import LiveSite
    from triagewatch.console.reports import write_safety_report
    from triagewatch.settings import load_settings

    write_safety_report(out, LiveSite(load_settings()), month, first, last)
