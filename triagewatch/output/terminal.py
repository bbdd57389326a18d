"""Results go to standard output, and remarks to standard error."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console, ConsoleRenderable, RenderableType
from rich.table import Table

# Markup is off because class names, ids and reasons are users' text.
results = Console(markup=False, highlight=False, emoji=False)
remarks = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

UNWRAPPED_WIDTH = 1_000


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, show_header=any(header))
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    if title:
        results.print(title, style="bold", soft_wrap=True)
    # A pipe has no width, and what reads it wants one row a line.
    page = results if sys.stdout.isatty() else Console(markup=False, width=UNWRAPPED_WIDTH)
    page.print(table, highlight=False, emoji=False)
    results.print()


def _cell(value: object) -> RenderableType:
    if isinstance(value, ConsoleRenderable):
        return value
    return "-" if value is None else str(value)


def percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"
