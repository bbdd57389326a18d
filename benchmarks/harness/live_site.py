"""Real Kafka and Redis with made-up traffic, and the real services on them."""

import json
import os
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from more_itertools import chunked

from classifier.cases import Note
from schemas import time_at
from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker, Publisher
from streams.kafka.topics import Outgoing
from streams.monitoring.state.redis_connection import RedisConnection
from streams.monitoring.state.redis_store import RedisStore
from tests.servers import KafkaServer, RedisServer

CLASSES = "12345"
SECONDS_APART = 0.5


class LiveSite:
    """One site, under a prefix of its own."""

    def __init__(self, kafka: str, redis_url: str, scratch: Path) -> None:
        self.kafka, self.redis_url, self.prefix = kafka, redis_url, uuid.uuid4().hex[:8]
        self.home = scratch / self.prefix
        self.broker, self.store = (
            Broker(kafka, self.prefix),
            RedisStore(RedisConnection(redis_url, self.prefix)),
        )
        self.topics, self.cluster = self.broker.topics, Cluster(self.broker)
        self.cluster.provide(self.topics, timedelta(days=90))

    def publish(self, messages: Iterable[Outgoing]) -> None:
        with closing(Publisher(self.broker)) as publisher:
            for some in chunked(messages, 10_000):
                publisher.publish(some)

    def outcomes(
        self, count: int, days_ago: float, labelled: bool = True, notes: Sequence[Note] = ()
    ) -> Iterator[Outgoing]:
        """A calibrated model's predictions, as our inference writes them, and their labels.

        With `notes` it is an outside model, whose site sends those too.
        """
        chance, start = np.random.default_rng(count), time.time() - days_ago * 86_400
        rows = chance.dirichlet([0.3] * len(CLASSES), count)
        labels = chance.multinomial(1, rows).argmax(axis=1)
        for number, row in enumerate(rows):
            referral_id, at = str(uuid.uuid4()), start + number * SECONDS_APART
            prediction = {
                "referral_id": referral_id,
                "model_version": "0123456789ab",
                "probabilities": dict(zip(CLASSES, row.tolist(), strict=True)),
                "predicted": CLASSES[row.argmax()],
                "received_at": time_at(at).isoformat(),
                "revised_at": time_at(at).isoformat(),
                "referral_offset": number,
                "urgency": list(CLASSES),
                "calibration_cases": 1000,
                "blind": number % 10 == 0,
            }
            if notes:
                note = notes[number % len(notes)]
                referral = {
                    "referral_id": referral_id,
                    "received_at": prediction["received_at"],
                    **vars(note),
                }
                yield message(self.topics.referrals, referral, at)
                del prediction["referral_offset"]
            yield message(self.topics.predictions, prediction, at)
            if labelled:
                label = {"referral_id": referral_id, "label": CLASSES[labels[number]]}
                yield message(self.topics.labels, label, at + 600)

    def environment(self, **settings: object) -> dict[str, str]:
        settings |= {"kafka": self.kafka, "redis": self.redis_url, "prefix": self.prefix}
        settings |= {"home": self.home, "log_level": "WARNING"}
        return os.environ | {f"TRIAGEWATCH_{k.upper()}": str(v) for k, v in settings.items()}

    def running(self, role: str, **settings: object) -> AbstractContextManager[psutil.Popen]:
        return self.launched("run", role, **settings)

    @contextmanager
    def launched(self, *command: str, **settings: object) -> Iterator[psutil.Popen]:
        environment = self.environment(**settings)
        with psutil.Popen([sys.executable, "-m", "triagewatch", *command], env=environment) as it:
            try:
                yield it
            finally:
                it.terminate()

    def predictions(self) -> int:
        return sum(self.cluster.ends([self.topics.predictions]).values())


def message(topic: str, fields: dict[str, object], at: float | None = None) -> Outgoing:
    return Outgoing(topic, str(fields["referral_id"]), json.dumps(fields).encode(), at)


def wait_until(condition: Callable[[], object], every: float = 0.1) -> float:
    while not condition():
        time.sleep(every)
    return time.perf_counter()


@contextmanager
def servers() -> Iterator[Callable[[], LiveSite]]:
    with (
        TemporaryDirectory() as folder,
        KafkaServer(Path(folder) / "kafka") as kafka,
        RedisServer(Path(folder) / "redis") as redis,
    ):
        yield lambda: LiveSite(kafka.address, redis.url, Path(folder))
