"""A certificate authority of the test's own, and what it signs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from tests.servers.ports import LOOPBACK

CLIENT_NAME = "triagewatch"


@dataclass(frozen=True)
class Certificates:
    """PEM files. The server's holds its key too, and names only the loopback address."""

    authority: Path
    server: Path
    client: Path
    client_key: Path

    @classmethod
    def issue(cls, folder: Path) -> Self:
        names = ("authority.pem", "server.pem", "client.pem", "client.key")
        files, authority = cls(*(folder / name for name in names)), trustme.CA()
        authority.cert_pem.write_to_path(files.authority)

        server = authority.issue_cert(LOOPBACK)
        # Java reads a key only as PKCS #8, which is not how trustme writes it.
        key = load_pem_private_key(server.private_key_pem.bytes(), password=None)
        pkcs8 = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        files.server.write_bytes(pkcs8 + server.cert_chain_pems[0].bytes())

        client = authority.issue_cert(f"{CLIENT_NAME}.test", common_name=CLIENT_NAME)
        client.cert_chain_pems[0].write_to_path(files.client)
        client.private_key_pem.write_to_path(files.client_key)
        return files
