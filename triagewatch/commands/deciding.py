"""What the commands that write to the audit log share."""

import sys
from collections.abc import Sequence
from typing import Annotated

from typer import Option, confirm

from triagewatch.output.terminal import remarks

By = Annotated[
    str | None,
    Option(metavar="NAME", help="Who decided. The audit log has your login beside it."),
]
ReasonOption = Annotated[str | None, Option("--reason", help="Why, for the audit log.")]
Yes = Annotated[bool, Option("--yes", help="Go ahead in spite of any warnings.")]


def require_confirmation(warnings: Sequence[str], question: str, yes: bool) -> None:
    from schemas import InputError
    from streams.wording import visible

    for warning in warnings:
        remarks.print(f"warning: {visible(warning)}")
    if warnings and not (yes or (sys.stdin.isatty() and confirm(question, err=True))):
        raise InputError("nothing was done; to go ahead in spite of that, add --yes")
