from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

MLLP_PORT = 2575


def listen(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65_535, help="The port to listen on.")] = MLLP_PORT,
    cert: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Use TLS, with this PEM certificate.")
    ] = None,
    key: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Its key, if that is apart.")
    ] = None,
    client_ca: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="Admit only senders that it certifies."),
    ] = None,
) -> None:
    """Take HL7 v2 messages over MLLP, and acknowledge each once Kafka has it."""
    if (key or client_ca) and not cert:
        raise BadParameter("--key and --client-ca need it", param_hint="--cert")

    from streams.intake.mllp import tls_for_senders
    from triagewatch.settings import load_settings
    from triagewatch.workflows.run_services import run_listener

    run_listener(
        load_settings(), host, port, tls_for_senders(cert, key, client_ca) if cert else None
    )
