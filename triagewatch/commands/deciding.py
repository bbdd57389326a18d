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


def follow_up() -> None:
    """Once a step has been taken, so that no server can delay it."""
    from contextlib import suppress

    from kafka.errors import KafkaError
    from redis import RedisError

    from schemas import InputError
    from streams.monitoring.state.owner import Owner
    from streams.registry.announcer import announce_if_no_service_will
    from streams.registry.registry import Registry
    from triagewatch.output.errors import explain_fault
    from triagewatch.settings import load_settings

    settings = load_settings()
    registry, owner = Registry(settings.home.absolute()), Owner()
    with suppress(RedisError, InputError):
        owner = settings.redis_connection.state().owner
    if owner.is_other_than(Owner(registry.audit_log().site)):
        raise InputError(
            f"this changes nothing at the site, as {registry.home} is not its home folder; "
            "set `home`, or name the site's settings file with --config"
        )
    try:
        announce_if_no_service_will(registry, settings.broker)
    except (KafkaError, InputError) as error:
        why = explain_fault(error)
        remarks.print(f"It may not be on the models topic until a service starts: {why}.")
    registry.audit_log(settings.prefix)  # the topic may just have shown it to be an older copy
