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


def announce() -> None:
    """After a step has been taken, which needs no Kafka."""
    from kafka.errors import KafkaError

    from schemas import InputError
    from streams.registry.announcer import announce_if_no_service_will
    from streams.registry.registry import Registry
    from triagewatch.output.errors import explain_fault
    from triagewatch.settings import load_settings

    settings = load_settings()
    registry = Registry(settings.home)
    try:
        announce_if_no_service_will(registry, settings.broker)
    except (KafkaError, InputError) as error:
        remarks.print(
            f"It may not be on the models topic until a service starts: {explain_fault(error)}."
        )
    registry.audit_log()  # the topic may just have shown that this folder is an older one
