"""The live site, as the console sees it."""

import threading
import time
from contextlib import closing, suppress
from datetime import UTC, tzinfo

from kafka.errors import KafkaError
from redis import RedisError

from schemas import InputError
from streams.archive.archived_notes import ArchivedNotes
from streams.kafka.admin import Cluster
from streams.kafka.dead_letters import DeadLetterTally
from streams.registry.announcer import announce_if_no_service_will
from streams.registry.models_topic import ModelsTopic
from streams.registry.registry import Registry
from streams.status import read_services
from triagewatch.console.snapshot import Pipeline, Snapshot
from triagewatch.output.errors import explain_fault
from triagewatch.settings import Settings

KAFKA_EVERY_SECONDS = 5
KAFKA_STALE_SECONDS = 60
FIRST_READING_SECONDS = 0.5


class LiveSite:
    """Kafka is asked in the background, because in an outage it takes seconds to fail."""

    def __init__(self, settings: Settings) -> None:
        self.registry, self.rules = Registry(settings.home.absolute()), settings.monitor_rules
        self.zone: tzinfo = settings.timezone or UTC
        self._broker, self._store = settings.broker, settings.store
        self._roles = settings.groups
        self._letters = DeadLetterTally(self._broker, self.registry.home)
        self._pipeline, self._read_at = Pipeline(), 0.0
        self._has_read = threading.Event()
        threading.Thread(target=self._keep_reading_kafka, daemon=True).start()

    def snapshot(self, patience: float = FIRST_READING_SECONDS) -> Snapshot:
        self._has_read.wait(patience)
        is_fresh = time.time() - self._read_at < KAFKA_STALE_SECONDS
        pipeline = self._pipeline if is_fresh else Pipeline(fault="Kafka has not answered yet.")
        snapshot = Snapshot(time.time(), pipeline=pipeline)
        try:
            snapshot.read_monitor(self._store, ArchivedNotes(self.registry.home))
        except (InputError, RedisError) as error:
            snapshot.monitor_fault = (
                f"The monitor's findings cannot be read: {explain_fault(error)}."
            )
        snapshot.read_registry(self.registry, self._broker.prefix, pipeline.announced or ())
        return snapshot

    def follow_decision(self) -> None:
        with suppress(KafkaError, InputError):  # the pages say that Kafka cannot be read
            announce_if_no_service_will(self.registry, self._broker)

    def _keep_reading_kafka(self) -> None:
        while True:
            try:
                self._pipeline = self._read_kafka()
            except (KafkaError, RedisError, InputError, OSError) as error:
                self._pipeline = Pipeline(
                    fault=f"The pipeline cannot be read: {explain_fault(error)}."
                )
            self._read_at = time.time()
            self._has_read.set()
            time.sleep(KAFKA_EVERY_SECONDS)

    def _read_kafka(self) -> Pipeline:
        state = self._store.state()
        with closing(Cluster(self._broker)) as cluster:
            services = read_services(self._broker, cluster, state, self._roles)
            letters, unread = self._letters.read(cluster)
            announced = ModelsTopic(self._broker, cluster).steps()
        return Pipeline(services.lags, services.stopped, None, letters, unread, announced)
