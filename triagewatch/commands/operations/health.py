from typing import Annotated, Literal

from typer import Argument, Exit

from streams.kafka.topics import SERVICE_NAMES
from triagewatch.output.terminal import results

ServiceName = Literal[SERVICE_NAMES]  # type: ignore[valid-type]


def health(
    role: Annotated[ServiceName, Argument()],
) -> None:
    """Exit with 0 if the service is making progress on this machine, and with 1 if not."""
    from streams.runtime.heartbeat import Heartbeat
    from triagewatch.settings import load_settings

    healthy = Heartbeat(load_settings().prefix, role).is_fresh_on_this_machine
    results.print(f"{role} is {'working' if healthy else 'stopped or stalled'}")
    raise Exit(0 if healthy else 1)
