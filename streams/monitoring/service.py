"""The monitor's shell: Faust brings the records, and Redis keeps the state."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from streams.agent import run_agent
from streams.broker import Broker, Publisher
from streams.heartbeat import Heartbeat
from streams.monitoring.monitor import Monitor, Survey
from streams.monitoring.redis_store import RedisStore
from streams.monitoring.rules import MonitorRules
from streams.outages import outlast_outages
from streams.partition_reader import PartitionReader
from streams.topics import Partition, Record, Stretch, stretches_of

BATCH_SIZE = 2000
BATCH_SECONDS = 0.1
# Faust has had its chance to deliver a partition's next record after this long.
STRANDED_AFTER_SECONDS = 3.0

log = logging.getLogger(__name__)


class MonitorService:
    """Redis's cursors say what has been applied, whatever Kafka has as committed.

    Faust cannot bring records that it has already committed, nor the markers that end a
    transaction. So a partition whose cursor stands still is read directly. That is also how
    the state is rebuilt after Redis loses it.
    """

    def __init__(self, broker: Broker, store: RedisStore, rules: MonitorRules) -> None:
        topics = broker.topics
        self.topics: Sequence[str] = topics.for_monitoring
        self._store = store
        self._monitor = Monitor(store, rules, topics, Publisher(broker).publish)
        self._reader = PartitionReader(broker, self.topics)
        self._survey = Survey(time.time(), self._reader.ends())
        # The offset at which each cursor was last seen, and since when Faust has not helped it.
        self._standing: dict[Partition, tuple[int, float]] = {}

    def handle(self, records: list[Record]) -> None:
        stretches = stretches_of(records)
        self._monitor.step(stretches, self._survey, time.time())
        for stretch in stretches:
            offset, _ = self._standing.get(stretch.partition, (0, 0.0))
            if stretch.start <= offset:
                self._standing.pop(stretch.partition, None)

    def tick(self) -> bool:
        """Move the clock on, so that a quiet stream leaves nothing stuck."""
        offsets = {p: cursor.offset for p, cursor in self._store.state().cursors.items()}
        self._survey = Survey(time.time(), self._reader.ends())
        ends = self._survey.ends
        shrunk = {p: offset for p, offset in offsets.items() if offset > ends.get(p, offset)}
        stretches = self._read_stranded({p: offsets.get(p, 0) for p in ends})
        has_more = self._monitor.step(stretches, replace(self._survey, shrunk=shrunk), time.time())
        return has_more or any(stretch.start < stretch.end for stretch in stretches)

    def _read_stranded(self, offsets: dict[Partition, int]) -> list[Stretch]:
        now, stranded = time.monotonic(), {}
        for partition, offset in offsets.items():
            seen, since = self._standing.get(partition, (None, now))
            if offset != seen or offset >= self._survey.ends[partition]:
                self._standing[partition] = (offset, now)
            elif now - since >= STRANDED_AFTER_SECONDS:
                stranded[partition] = offset
        stretches = self._reader.read(stranded, BATCH_SIZE) if stranded else []
        for stretch in stretches:
            self._standing[stretch.partition] = (stretch.end, now - STRANDED_AFTER_SECONDS)
        return stretches


def run_monitor(broker: Broker, redis_url: str, rules: MonitorRules, heartbeat: Heartbeat) -> None:
    store = RedisStore(redis_url, broker.prefix)
    outlast_outages(store.refuse_eviction)
    outlast_outages(store.state)
    service = outlast_outages(MonitorService, broker, store, rules)
    log.info("watching %s", ", ".join(service.topics))
    run_agent("monitor", broker, service, heartbeat, BATCH_SIZE, BATCH_SECONDS)
