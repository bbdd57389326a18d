"""Serves the console until it is stopped."""

import secrets
import signal
import sys
import webbrowser
from collections.abc import Collection

from waitress.server import create_server

from schemas import InputError
from triagewatch.console.app import MAX_REQUEST_BYTES, Site, console_app
from triagewatch.output.terminal import remarks


def serve_console(
    site: Site,
    host: str,
    port: int,
    secret: str | None,
    in_browser: bool,
    approvers: Collection[str] | None = None,
) -> None:
    """A `secret` that was given is never printed. One is made up where none is."""
    token = secret or secrets.token_urlsafe(32)
    try:
        server = create_server(
            console_app(site, token, approvers),
            host=host,
            port=port,
            max_request_body_size=MAX_REQUEST_BYTES,
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot listen on {host}:{port} ({error}); see --host and --port"
        ) from None
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}/?token="
    remarks.print("The console is at this address until you press Ctrl-C. Keep it to yourself.")
    print(address + ("YOUR_CONSOLE_TOKEN" if secret else token), flush=True)
    if in_browser:
        webbrowser.open(address + token)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    server.run()
