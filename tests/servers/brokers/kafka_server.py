"""Apache Kafka as one KRaft node, both broker and controller."""

import socket
import subprocess

from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from tests.servers import programs
from tests.servers.container import Image
from tests.servers.errors import ServerError
from tests.servers.ports import LOOPBACK, free_port
from tests.servers.server import Server

VERSION = "4.4.0"
IMAGE = f"apache/kafka:{VERSION}"
# Any 16 bytes in URL-safe base64 will do.
CLUSTER_ID = "dHJpYWdld2F0Y2gtdGVzdA"
JAVA_OPTIONS = ("-Xmx768m", "-XX:+UseSerialGC", "-Dlog4j2.level=WARN")


class KafkaServer(Server):
    name = "Kafka"

    def answers(self) -> bool:
        try:
            # The Kafka client would log an error for each refused connection.
            socket.create_connection((LOOPBACK, self.port), timeout=2).close()
            with KafkaAdminClient(
                bootstrap_servers=self.address, bootstrap_timeout_ms=3000, request_timeout_ms=3000
            ) as admin:
                return bool(admin.describe_cluster()["brokers"])
        except OSError, KafkaError:
            return False

    def _image(self) -> Image:
        # Inside the container the advertised port leads nowhere, so the broker has a second one.
        internal = f"INTERNAL://{LOOPBACK}:9094"
        properties = _properties(controller_port=9093) | {
            "listeners": f"CLIENT://:9092,{internal},CONTROLLER://{LOOPBACK}:9093",
            "advertised.listeners": f"CLIENT://{self.address},{internal}",
            "inter.broker.listener.name": "INTERNAL",
            "log.dirs": "/var/lib/kafka/data",
        }
        environment = {f"KAFKA_{k.upper().replace('.', '_')}": v for k, v in properties.items()}
        return Image(IMAGE, 9092, environment=environment | {"CLUSTER_ID": CLUSTER_ID})

    def _prepare_command(self) -> list[str]:
        java = [str(programs.java()), *JAVA_OPTIONS, "-cp", str(programs.kafka_jars(VERSION) / "*")]
        properties = self._process_properties()
        config = self.folder / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        if not (self.folder / "data" / "meta.properties").exists():
            formatting = subprocess.run(
                [*java, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", config],
                cwd=self.folder,
                capture_output=True,
                text=True,
            )
            if formatting.returncode:
                output = formatting.stdout + formatting.stderr
                raise ServerError(f"Kafka could not format its log folder:\n{output}")
        return [*java, "kafka.Kafka", str(config)]

    def _process_properties(self) -> dict[str, str]:
        controller_port = free_port()
        return _properties(controller_port) | {
            "listeners": f"CLIENT://{self.address},CONTROLLER://{LOOPBACK}:{controller_port}",
            "advertised.listeners": f"CLIENT://{self.address}",
            "inter.broker.listener.name": "CLIENT",
            "log.dirs": "data",
        }


def _properties(controller_port: int) -> dict[str, str]:
    return {
        "node.id": "1",
        "process.roles": "broker,controller",
        "controller.quorum.voters": f"1@{LOOPBACK}:{controller_port}",
        "controller.listener.names": "CONTROLLER",
        "listener.security.protocol.map": (
            "CLIENT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT"
        ),
        "offsets.topic.replication.factor": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        # These two let a new consumer group start at once.
        "offsets.topic.num.partitions": "1",
        "group.initial.rebalance.delay.ms": "0",
    }
