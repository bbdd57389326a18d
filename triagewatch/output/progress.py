"""Progress bars, on standard error and only where that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import Progress, TaskID, TimeElapsedColumn

from triagewatch.output.terminal import remarks


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int | None], None]]:
    """Yield `report(stage, done, total)`, which draws one bar a stage."""
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    stages: dict[str, TaskID] = {}
    with Progress(
        *columns,
        console=remarks,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not remarks.is_terminal,
    ) as bars:

        def report(stage: str, done: int, total: int | None) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage)
            bars.update(stages[stage], completed=done, total=total, visible=done != total)

        yield report
