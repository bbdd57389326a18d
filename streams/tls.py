"""TLS for the connections that we make and those that we take."""

import ssl
from pathlib import Path

from schemas import InputError

_MUST = "must be PEM files, and the key must fit the certificate and have no passphrase"


def tls_for_clients(cert: Path, key: Path | None, client_ca: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_ca)
        context.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise InputError(f"--cert, --key and --client-ca {_MUST}") from None
    context.verify_mode = ssl.CERT_REQUIRED if client_ca else ssl.CERT_NONE
    return context


def tls_to_server(
    name: str, ca: Path | None, cert: Path | None, key: Path | None
) -> ssl.SSLContext:
    """`name` starts the names of the three settings."""
    try:
        context = ssl.create_default_context(cafile=ca)
        if cert:
            context.load_cert_chain(cert, key, password="")
    except ssl.SSLError as error:
        settings = f"{name}_ca_file, {name}_cert_file and {name}_key_file"
        raise InputError(f"{settings} {_MUST} ({error.reason})") from None
    return context
