"""Kafka as a hospital runs it: TLS, log-ins, ACLs, and no topic unless someone creates it."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)

from tests.servers.brokers.kafka_server import KafkaServer
from tests.servers.certificates import CLIENT_NAME, Certificates
from tests.servers.errors import ServerError
from tests.servers.ports import LOOPBACK, free_port

SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
MODULES = "org.apache.kafka.common.security"
POLL_SECONDS = 0.05


class Right(NamedTuple):
    """As in `Right("Read", "topic", "triage.referrals")`. A final `*` makes the name a prefix."""

    operation: str
    kind: str
    name: str


class SecuredKafka(KafkaServer):
    """Whoever connects to the plain `address` is a super-user, which is for the test's set-up.

    Every user has `password`. PLAIN and the client certificate know one user, CLIENT_NAME.
    """

    has_image = False

    def __init__(self, folder: Path, certificates: Certificates, password: str) -> None:
        super().__init__(folder)
        self._certificates, self._password = certificates, password
        self.sasl_address = f"{LOOPBACK}:{free_port()}"
        self.mutual_tls_address = f"{LOOPBACK}:{free_port()}"

    def add_user(self, user: str, rights: Iterable[Right]) -> None:
        """Let `user` log in by SCRAM and do these things, beside what it could do before."""
        credentials = [UserScramCredentialUpsertion(user, each, self._password) for each in SCRAM]
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            # One request may not alter a user twice.
            failures = [admin.alter_user_scram_credentials([each])[user] for each in credentials]
            acls = [_acl(user, right) for right in rights]
            failures += admin.create_acls(acls)["failed"]
            if any(failures):
                raise ServerError(f"Kafka would not add {user}: {failures}")
            # The controller answers before the broker knows. The broker learns things in order.
            while not admin.describe_acls(acls[-1])[0]:
                time.sleep(POLL_SECONDS)

    def _process_properties(self) -> dict[str, str]:
        properties = super()._process_properties()
        secured = f",SASL://{self.sasl_address},MUTUAL://{self.mutual_tls_address}"
        properties["listeners"] += secured
        properties["advertised.listeners"] += secured
        properties["listener.security.protocol.map"] += ",SASL:SASL_SSL,MUTUAL:SSL"
        plain = f'{MODULES}.plain.PlainLoginModule required user_{CLIENT_NAME}="{self._password}";'
        scram = f"{MODULES}.scram.ScramLoginModule required;"
        logins = {"PLAIN": plain} | dict.fromkeys(SCRAM, scram)
        for mechanism, login in logins.items():
            properties[f"listener.name.sasl.{mechanism.lower()}.sasl.jaas.config"] = login
        return properties | {
            "sasl.enabled.mechanisms": ",".join(logins),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(self._certificates.server),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": str(self._certificates.authority),
            "listener.name.mutual.ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]+).*$/$1/",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "auto.create.topics.enable": "false",
        }


def _acl(user: str, right: Right) -> ACL:
    pattern = ACLResourcePatternType["PREFIXED" if right.name.endswith("*") else "LITERAL"]
    resource = ResourcePattern(ResourceType[right.kind.upper()], right.name.rstrip("*"), pattern)
    operation = ACLOperation[right.operation.upper().replace("CONFIGS", "_CONFIGS")]
    return ACL(f"User:{user}", "*", operation, ACLPermissionType.ALLOW, resource)
