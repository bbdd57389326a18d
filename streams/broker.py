"""The Kafka cluster: how to reach it, its topics, and publishing to them."""

from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import TopicAlreadyExistsError

from streams.topics import Outgoing, Record, Topics

PARTITIONS = 4  # the most inference workers that can share the referrals
CONNECT_TIMEOUT_MS = 5_000
PRODUCER_BATCH_BYTES = 256 * 1024


@dataclass(frozen=True)
class Broker:
    address: str
    prefix: str

    @property
    def topics(self) -> Topics:
        return Topics.under(self.prefix)

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.address.split(",")]

    @property
    def client_options(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": self.servers,
            "bootstrap_timeout_ms": CONNECT_TIMEOUT_MS,
            "reconnect_backoff_max_ms": CONNECT_TIMEOUT_MS,
            "client_id": "triagewatch",
        }

    def group(self, role: str) -> str:
        return f"{self.prefix}.{role}"

    def consumer(self, role: str | None = None) -> KafkaConsumer:
        """A consumer that commits only when told, and starts at the earliest record."""
        return KafkaConsumer(
            **self.client_options,
            group_id=role and self.group(role),
            enable_auto_commit=False,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            allow_auto_create_topics=False,
            fetch_max_wait_ms=100,
            metrics_enabled=False,
            session_timeout_ms=10_000,
        )

    def create_topics(self, retention: timedelta) -> None:
        """Create those that are missing. They keep records for as long as the join does."""
        topics = self.topics
        busy = (topics.referrals, topics.predictions, topics.labels)
        configs = {"retention.ms": str(retention // timedelta(milliseconds=1))}
        with closing(KafkaAdminClient(**self.client_options)) as admin:
            for topic in set(topics) - set(admin.list_topics()):
                layout = {"num_partitions": PARTITIONS if topic in busy else 1, "configs": configs}
                if topic == topics.erasures:  # Redis must be told again whenever it is rebuilt
                    layout["configs"] = {"retention.ms": "-1"}
                with suppress(TopicAlreadyExistsError):  # another service is starting too
                    admin.create_topics({topic: layout})
            admin.wait_for_topics(list(topics))

    def retentions(self, topics: Iterable[str]) -> dict[str, timedelta | None]:
        """None for a topic that keeps its records for ever."""
        wanted = [ConfigResource(ConfigResourceType.TOPIC, t, ["retention.ms"]) for t in topics]
        with closing(KafkaAdminClient(**self.client_options)) as admin:
            described = admin.describe_configs(wanted, config_filter="all")["topic"]
        kept = {
            topic: int(configs["retention.ms"]["value"]) for topic, configs in described.items()
        }
        return {
            topic: timedelta(milliseconds=ms) if ms >= 0 else None for topic, ms in kept.items()
        }


class Publisher:
    def __init__(self, broker: Broker) -> None:
        self._producer = KafkaProducer(
            **broker.client_options,
            batch_size=PRODUCER_BATCH_BYTES,
            linger_ms=20,
            metrics_enabled=False,
        )

    def publish(self, messages: Iterable[Outgoing]) -> None:
        """Return once Kafka has every message."""
        receipts = [
            self._producer.send(message.topic, message.value, message.key.encode())
            for message in messages
        ]
        self._producer.flush()
        for receipt in receipts:
            receipt.get()

    def close(self) -> None:
        self._producer.close()


def poll(consumer: KafkaConsumer, limit: int, timeout_ms: int) -> list[Record]:
    return [
        Record(r.topic, r.partition, r.offset, r.timestamp / 1000, r.value or b"")
        for records in consumer.poll(timeout_ms, limit).values()
        for r in records
    ]
