"""What every live service stands on: its topics, its publisher and its heartbeat."""

import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import NoReturn

from streams.home.files import UnusableFileError
from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker, Publisher
from streams.kafka.offsets import OffsetCopy
from streams.kafka.topics import Partition
from streams.registry.announcer import Announcer
from streams.registry.models_topic import ModelsTopic
from streams.registry.registry import Registry
from streams.runtime.heartbeat import Heartbeat
from streams.runtime.retry import retry_through_outages

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

log = logging.getLogger(__name__)


class ServiceContext:
    def __init__(
        self, role: str, broker: Broker, retention: timedelta, heartbeat: Heartbeat, home: Path
    ) -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)  # see `start_again`
        self.role, self.broker, self.heartbeat = role, broker, heartbeat
        self.topics, self.inputs = broker.topics, broker.topics.read_by(role)
        self.cluster = self.retry(Cluster, broker)
        needed = self.inputs + self.topics.written_by(role)
        optional = self.topics.optional_for(role)
        self.topic_ids = self.retry(self.cluster.provide, needed, retention, optional)
        self.publisher = self.retry(Publisher, broker)
        self.publish = self.publisher.publish
        # The monitor only reads the home folder, and its own offsets are in Redis.
        self.offset_copy = None if role == "monitor" else OffsetCopy(home, role, self.topic_ids)

    def read_to(self) -> dict[Partition, int]:
        """How far this service has come, even if Kafka has forgotten."""
        copy = self.offset_copy.read() if self.offset_copy else {}
        return copy | self.cluster.committed(self.role)

    def retry[Result](self, work: Callable[..., Result], *arguments: object) -> Result:
        return retry_through_outages(self.heartbeat, work, *arguments)

    def perform[Result](self, work: Callable[..., Result], *arguments: object) -> Result:
        """Do `work`, which must be safe to repeat, unless the topics have changed under us."""

        def on_known_topics() -> Result:
            self.cluster.confirm(self.topic_ids)
            return work(*arguments)

        return self.retry(on_known_topics)

    def announcer(self, registry: Registry) -> Announcer:
        """It refuses another site's home folder now, before the service takes any record."""
        topic = ModelsTopic(self.broker, self.cluster)
        announcer = Announcer(registry, self.topics, self.publish, topic.steps)
        self.retry(announcer.announce)
        return announcer

    def require_own_home(self, registry: Registry) -> None:
        announced = self.retry(ModelsTopic(self.broker, self.cluster).steps)
        with suppress(UnusableFileError):  # it is this site's, and a person may yet mend it
            registry.audit_log(self.topics.prefix, announced or ())

    def start_again(self, why: str) -> NoReturn:
        """As the same process. Kafka's clients keep offsets and sequence numbers deep inside."""
        log.warning("%s is starting again, because %s", self.role, why)
        # Handlers do not survive this, so a request to stop is held until there are new ones.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        os.execv(sys.executable, sys.orig_argv)
