"""How to reach a secured Kafka, in the terms that kafka-python and aiokafka share."""

import asyncio
import re
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import SecretStr

from schemas import InputError
from streams.tls import tls_to_server

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]

USUAL_PORT = 9092
PROBE_TIMEOUT_MS = 3_000
TLS_ALERT = 0x1503  # how a TLS listener's protest starts, which a plain client takes for a length


@dataclass(frozen=True)
class KafkaSecurity:
    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    mechanism: Mechanism | None = None
    username: str | None = None
    password: SecretStr | None = None

    @cached_property
    def ssl_context(self) -> ssl.SSLContext | None:
        files = self.ca_file, self.cert_file, self.key_file
        return tls_to_server("kafka", *files) if self.tls else None

    @property
    def client_options(self) -> dict[str, Any]:
        transport = "SSL" if self.tls else "PLAINTEXT"
        options = {"security_protocol": transport, "ssl_context": self.ssl_context}
        if self.mechanism and self.password:
            options |= {
                "security_protocol": f"SASL_{transport}",
                "sasl_mechanism": self.mechanism,
                "sasl_plain_username": self.username,
                "sasl_plain_password": self.password.get_secret_value(),
            }
        return options

    def raise_if_refused(self, servers: Iterable[str]) -> None:
        """Raise InputError if a broker is up but will not have us, which waiting cannot mend.

        kafka-python reports that as a timeout, like an outage. aiokafka gives the cause.
        """
        # With a factory, the thread's own event loop is left as it was.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            for server in servers:
                if refusal := runner.run(self._refusal_by(server)):
                    raise InputError(f"Kafka at {server} {refusal}")

    async def _refusal_by(self, server: str) -> str | None:
        from aiokafka import errors  # the settings import this module, and must load quickly
        from aiokafka.conn import create_conn

        address, options = urlsplit(f"//{server}"), self.client_options
        host, port = address.hostname, address.port or USUAL_PORT
        try:
            link = await create_conn(host, port, request_timeout_ms=PROBE_TIMEOUT_MS, **options)
        except errors.SaslAuthenticationFailed:
            return (
                f"refused the {self.mechanism} password of user {self.username}; "
                "check kafka_username, the password and kafka_sasl"
            )
        except errors.UnsupportedSaslMechanismError:
            return f"does not offer {self.mechanism}; check kafka_sasl"
        except errors.IllegalSaslStateError:
            return "takes no password on this port; check the port, or unset kafka_sasl"
        except (errors.KafkaError, OSError) as error:
            return _tls_refusal(error) or _tls_refusal(error.__cause__)
        link.close()
        return None


def _tls_refusal(error: BaseException | None) -> str | None:
    match error:
        case ssl.SSLCertVerificationError():
            return (
                f"has a certificate that cannot be trusted ({error.verify_message}); "
                "check kafka_ca_file and the host name"
            )
        case ssl.SSLError() if re.search("ALERT.*(CERTIFICATE|UNKNOWN_CA)", str(error)):
            return "wants a client certificate that it trusts; check kafka_cert_file"
        case asyncio.IncompleteReadError(expected=int(length)) if length >> 16 == TLS_ALERT:
            return "speaks TLS on this port; set kafka_tls, and kafka_ca_file if it needs one"
    return None
