"""The way to Kafka, and the clients that read from it and publish to it."""

import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError

from schemas.limits import MAX_RECORD_BYTES
from streams.kafka.security import KafkaSecurity
from streams.kafka.topics import Outgoing, Partition, Record, Topics
from streams.times import CLOCK_SKEW_SECONDS

CONNECT_TIMEOUT_MS = 5_000
FETCH_WAIT_MS = 100
NEW_PARTITIONS_MS = 10_000  # by default, referrals on a partition just added wait five minutes
PUBLISH_TIMEOUT_SECONDS = 15
PRODUCER_BATCH_BYTES = 256 * 1024
MAX_BATCH_BYTES = MAX_RECORD_BYTES + PRODUCER_BATCH_BYTES
_CONSUMER_OPTIONS = {
    "enable_auto_commit": False,
    "auto_offset_reset": "earliest",
    "isolation_level": "read_committed",
    # While a fetch waits on a quiet topic, the busy ones on that broker cannot be fetched.
    "fetch_max_wait_ms": FETCH_WAIT_MS,
    "metadata_max_age_ms": NEW_PARTITIONS_MS,
    "session_timeout_ms": 10_000,
}


@dataclass(frozen=True)
class Broker:
    address: str
    prefix: str
    access: KafkaSecurity = field(default_factory=KafkaSecurity)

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
            **self.access.client_options,
        }

    @property
    def async_consumer_options(self) -> dict[str, Any]:
        """For aiokafka."""
        return {
            "bootstrap_servers": self.servers,
            "client_id": "triagewatch",
            **_CONSUMER_OPTIONS,
            **self.access.client_options,
        }

    def group(self, role: str) -> str:
        return f"{self.prefix}.{role}"

    def connect(self, kind: Any, **options: Any) -> Any:
        """Each failed try would otherwise leave a thread and its sockets, until none are left."""
        with ExitStack() as on_failure:

            def network(**config: Any) -> Any:
                client = kind.DEFAULT_CONFIG["kafka_client"](**config)
                on_failure.callback(client.close)
                return client

            connected = kind(**self.client_options, **options, kafka_client=network)
            on_failure.pop_all()
        return connected

    def consumer(self, role: str | None = None) -> KafkaConsumer:
        """A consumer that commits only when told, and starts at the earliest record."""
        return self.connect(
            KafkaConsumer,
            group_id=role and self.group(role),
            allow_auto_create_topics=False,
            metrics_enabled=False,
            **_CONSUMER_OPTIONS,
        )


class Publisher:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._producer = self._connect()

    def publish(self, messages: Iterable[Outgoing]) -> None:
        """Return once Kafka has every message."""
        self.place(messages)

    def place(self, messages: Iterable[Outgoing]) -> list[tuple[Partition, int]]:
        """Publish them, and return the partition and offset of each."""
        producer = self._producer = self._producer or self._connect()
        try:
            receipts = [
                producer.send(
                    message.topic,
                    message.value,
                    message.key.encode(),
                    timestamp_ms=message.time and round(1000 * message.time),
                )
                for message in messages
            ]
            if receipts:
                producer.flush(PUBLISH_TIMEOUT_SECONDS)
            placed = [receipt.get() for receipt in receipts]
        except KafkaError as error:
            if not error.retriable:  # once a topic has refused a record, a producer fails them all
                self._producer = None
                producer.close(timeout=0)
            raise
        return [(Partition(each.topic, each.partition), each.offset) for each in placed]

    def close(self) -> None:
        if self._producer:
            self._producer.close()

    def _connect(self) -> Any:
        return self._broker.connect(
            KafkaProducer,
            batch_size=PRODUCER_BATCH_BYTES,
            max_request_size=MAX_BATCH_BYTES,
            linger_ms=1000,  # `place` flushes, so this only keeps batches whole until then
            metrics_enabled=False,
        )


def poll(consumer: KafkaConsumer, limit: int, timeout_ms: int) -> list[Record]:
    return [record_of(r) for records in consumer.poll(timeout_ms, limit).values() for r in records]


def record_of(consumed: Any) -> Record:
    """From either client's record. A producer may leave its time out, or give the wrong unit."""
    stamped, now = consumed.timestamp / 1000, time.time()
    at = stamped if 0 < stamped < now + CLOCK_SKEW_SECONDS else now
    topic, key = consumed.topic, consumed.key
    has_dead_letters_key = key is not None and key.startswith(f"{topic}/".encode())
    value = consumed.value or b""
    return Record(topic, consumed.partition, consumed.offset, at, value, has_dead_letters_key)
