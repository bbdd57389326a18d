"""Progress bars, on standard error and only where that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from rich.progress import Progress, TimeElapsedColumn

from triagewatch.output.terminal import remarks


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int | None], None]]:
    """Yield `report(stage, done, total)`, which draws one bar a stage."""
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(
        *columns,
        console=remarks,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not remarks.is_terminal,
    ) as bars:
        bar_of = cache(bars.add_task)

        def report(stage: str, done: int, total: int | None) -> None:
            bars.update(bar_of(stage), completed=done, total=total, visible=done != total)

        yield report
