"""The live site, as the console sees it."""

import threading
import time
from contextlib import closing

from kafka.errors import KafkaError
from redis import RedisError

from schemas import InputError
from streams.archive.archived_notes import ArchivedNotes
from streams.kafka.dead_letters import DeadLetters
from streams.registry.registry import Registry
from streams.status import read_services
from triagewatch.console.snapshot import Pipeline, Snapshot
from triagewatch.output.errors import explain_fault
from triagewatch.settings import Settings

KAFKA_EVERY_SECONDS = 5
KAFKA_STALE_SECONDS = 60
FIRST_READING_SECONDS = 0.5
LATEST_DEAD_LETTERS = 2000


class LiveSite:
    """Kafka is asked in the background, because in an outage it takes seconds to fail."""

    def __init__(self, settings: Settings) -> None:
        self.registry = Registry(settings.home.absolute())
        self._broker, self._store = settings.broker, settings.store
        self._pipeline, self._read_at = Pipeline(), 0.0
        self._has_read = threading.Event()
        threading.Thread(target=self._keep_reading_kafka, daemon=True).start()

    def snapshot(self) -> Snapshot:
        self._has_read.wait(FIRST_READING_SECONDS)
        is_fresh = time.time() - self._read_at < KAFKA_STALE_SECONDS
        pipeline = self._pipeline if is_fresh else Pipeline(fault="Kafka has not answered yet.")
        snapshot = Snapshot(time.time(), pipeline=pipeline)
        try:
            snapshot.read_registry(self.registry)
        except (InputError, OSError) as error:
            snapshot.faults.append(f"The list of models cannot be read: {explain_fault(error)}.")
        try:
            snapshot.read_monitor(self._store, ArchivedNotes(self.registry.home))
        except (InputError, RedisError) as error:
            snapshot.faults.append(
                f"The monitor's findings cannot be read: {explain_fault(error)}."
            )
        return snapshot

    def follow_decision(self) -> None:
        """The services do that."""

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
        services = read_services(self._broker, self._store.state())
        with closing(DeadLetters(self._broker)) as letters:
            return Pipeline(**vars(services), dead_letters=letters.waiting(LATEST_DEAD_LETTERS))
