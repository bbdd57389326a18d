"""The monitor's shell: Faust brings the records, and Redis keeps the state."""

import logging
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from kafka.errors import AuthorizationError, KafkaError
from prometheus_client import Metric
from redis import RedisError

from schemas import ModelEvent
from streams.archive.archive_file import has_archive
from streams.archive.archived_notes import ArchivedNotes
from streams.home.check import check_home
from streams.home.files import UnusableFileError
from streams.kafka.admin import Cluster
from streams.kafka.partition_reader import PartitionReader
from streams.kafka.topics import Outgoing, Partition, Record, RecordRange, ranges_of
from streams.monitoring.answer import answer_for
from streams.monitoring.join.inference_progress import InferenceProgress
from streams.monitoring.metrics import answer_metrics, monitor_metrics
from streams.monitoring.monitor import Monitor, PartitionEnds
from streams.monitoring.notes.archive_progress import ArchiveProgress
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.owner import Owner
from streams.monitoring.state.redis_store import RedisStore
from streams.monitoring.state.state import State
from streams.registry.audit_log import AuditLog
from streams.registry.models_topic import ModelsTopic
from streams.registry.registry import Registry
from streams.runtime import metrics
from streams.runtime.agent import Service, run_agent
from streams.runtime.backlog import Batching
from streams.runtime.context import ServiceContext
from streams.status import read_services

# Faust has had its chance to deliver a partition's next record after this long.
STRANDED_AFTER_SECONDS = 3.0

log = logging.getLogger(__name__)


class MonitorService(Service):
    """Redis's cursors say what has been applied, whatever Kafka has as committed.

    Faust cannot bring records that it has already committed, nor the markers that end a
    transaction. So a partition whose cursor stands still is read directly. That is also how
    the state is rebuilt after Redis loses it.
    """

    batching = Batching(records=2000, seconds=0.1, bytes=8_000_000)

    def __init__(
        self,
        context: ServiceContext,
        store: RedisStore,
        rules: MonitorRules,
        home: Path,
        inference: InferenceProgress | None,
        archive: ArchiveProgress | None,
    ) -> None:
        self._context, self._store, self._inference = context, store, inference
        self._home, self._archive = home, archive
        self._monitor = Monitor(store, rules, context.topics, self._publish, ArchivedNotes(home))
        self._reader = PartitionReader(context.broker)
        self._registry, self._models = Registry(home), ModelsTopic(context.broker, context.cluster)
        self._kafka = context.retry(context.cluster.cluster_id)
        self._checked: object = None
        self.announced: list[ModelEvent] = []
        self._ends_seen = context.retry(self._read_ends)
        context.retry(store.state).owner.confirmed_by(self._ends_seen.owner)
        # The offset at which each cursor was last seen, and since when Faust has not helped it.
        self._standing: dict[Partition, tuple[int, float]] = {}

    def handle(self, records: list[Record]) -> None:
        ranges = ranges_of(records)
        self._monitor.step(ranges, self._ends_seen, time.time())
        for span in ranges:
            offset, _ = self._standing.get(span.partition, (0, 0.0))
            if span.start <= offset:
                self._standing.pop(span.partition, None)

    def tick(self) -> bool:
        """Move the clock on, so that a quiet stream leaves nothing stuck."""
        state, context = self._store.state(), self._context
        if self._inference:
            asked = context.cluster.ends([context.topics.referrals])
            answered = context.cluster.committed("inference")
            self._inference.observe(time.time(), asked, answered, state.clock)
        if self._archive and has_archive(self._home):
            at, asked = time.time(), context.cluster.ends([context.topics.referrals])
            self._archive.observe(at, asked, context.cluster.committed("retrain"))
        offsets = state.offsets
        self._ends_seen = self._read_ends()
        ends = self._ends_seen.ends
        shrunk = {p: offset for p, offset in offsets.items() if offset > ends.get(p, offset)}
        ranges = self._read_stranded({p: offsets.get(p, 0) for p in ends})
        has_more = self._monitor.step(ranges, replace(self._ends_seen, shrunk=shrunk), time.time())
        return has_more or bool(ranges)

    def _read_ends(self) -> PartitionEnds:
        context = self._context
        answered_to = self._inference.answered_to if self._inference else math.inf
        at, ends = time.time(), context.cluster.ends(context.inputs)
        archive = self._archive if has_archive(self._home) else None
        progress = answered_to, archive.archived_to if archive else math.inf
        return PartitionEnds(at, ends, context.topic_ids, {}, *progress, self._read_owner())

    def _read_owner(self) -> Owner:
        """Another site's home folder is refused, as it would give other patients' notes."""
        self.announced, registry = self._models.steps() or [], self._registry
        if (now := (registry.revision, self.announced)) != self._checked:
            audit_log, self._checked = AuditLog(), now
            with suppress(UnusableFileError, OSError):  # the answer tells of that
                announced = self.announced if registry.has_log else []
                audit_log = registry.audit_log(self._context.topics.prefix, announced)
            self._owner = Owner.shown_by(self.announced, audit_log, self._kafka)
        return self._owner

    def _read_stranded(self, offsets: dict[Partition, int]) -> list[RecordRange]:
        now, stranded = time.monotonic(), {}
        for partition, offset in offsets.items():
            seen, since = self._standing.get(partition, (None, now))
            if offset != seen or offset >= self._ends_seen.ends[partition]:
                self._standing[partition] = (offset, now)
            elif now - since >= STRANDED_AFTER_SECONDS:
                stranded[partition] = offset
        if not stranded:
            return []
        ranges = self._lost(stranded) or self._reader.read(stranded, self.batching.records)
        for span in ranges:
            self._standing[span.partition] = (span.end, now - STRANDED_AFTER_SECONDS)
        return ranges

    def _lost(self, starts: dict[Partition, int]) -> list[RecordRange]:
        """What Kafka's retention has taken before we could read it."""
        firsts = self._context.cluster.beginnings(self._context.inputs)
        lost = [
            RecordRange(p, at, firsts[p], []) for p, at in starts.items() if firsts.get(p, 0) > at
        ]
        for each in lost:
            gone = each.start, each.end - 1, *each.partition
            log.warning("Kafka no longer has offsets %d to %d of %s, partition %d", *gone)
        return lost

    def _publish(self, messages: Sequence[Outgoing]) -> None:
        self._context.publish(messages)
        dead_letters = self._context.topics.dead_letters
        metrics.DEAD_LETTERS.inc(sum(message.topic == dead_letters for message in messages))


def _can_follow(context: ServiceContext, role: str) -> bool:
    with suppress(AuthorizationError):
        context.cluster.committed(role)
        return bool(context.cluster.topic_ids([context.topics.referrals]))
    return False


def run_monitor(
    context: ServiceContext, store: RedisStore, rules: MonitorRules, home: Path
) -> None:
    sees_inference = context.retry(_can_follow, context, "inference")
    sees_archive = context.retry(_can_follow, context, "retrain")
    roles = ["monitor", "inference"] if sees_inference else ["monitor"]
    if not sees_inference:
        log.warning(
            "this Kafka user may not describe the referrals topic and the inference group, so a "
            "backlog of our own predictions may be judged out of order; see docs/clusters.md"
        )
    if not sees_archive and has_archive(home):
        log.warning(
            "this Kafka user may not describe the referrals topic and the retrain group, so a "
            "backlog may be judged without its notes; see docs/clusters.md"
        )

    def scrape() -> Iterable[Metric]:
        # Asking a server that is known to hang would outlast Prometheus's patience.
        state, services, fault = State(), None, context.heartbeat.why_unready
        try:
            if not fault:
                state = store.state()
                with closing(Cluster(context.broker)) as cluster:
                    services = read_services(context.broker, cluster, state, roles)
                yield metrics.lag_metric(services.lags["monitor"] or 0)
                yield from monitor_metrics(store, state)
        except (KafkaError, RedisError) as error:
            fault = type(error).__name__
        found = check_home(home, context.topics.prefix, service.announced, state)
        faults = [fault] if fault else found.faults
        answer = answer_for(state, time.time(), AuditLog(), services, faults, found.warnings)
        yield from answer_metrics(answer)

    context.retry(store.refuse_eviction)
    context.retry(store.state)
    inference = InferenceProgress() if sees_inference else None
    archive = ArchiveProgress() if sees_archive else None
    service = MonitorService(context, store, rules, home, inference, archive)
    metrics.report_on_scrape(scrape)
    log.info("watching %s", ", ".join(context.inputs))
    run_agent(context, service)
