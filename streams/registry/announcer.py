"""Keeps the audit log and the models topic in step, so that `models` commands need no Kafka."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing

from schemas import ModelEvent
from streams.home.files import UnusableFileError
from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker, Publisher
from streams.kafka.topics import Outgoing, Topics
from streams.registry.announced import unannounced
from streams.registry.audit_log import AuditLog
from streams.registry.models_topic import ModelsTopic
from streams.registry.registry import Registry

log = logging.getLogger(__name__)


class Announcer:
    def __init__(
        self,
        registry: Registry,
        topics: Topics,
        publish: Callable[[Sequence[Outgoing]], None],
        read_topic: Callable[[], list[ModelEvent] | None],
    ) -> None:
        self._registry, self._topics = registry, topics
        self._publish, self._read_topic = publish, read_topic
        self._announced: list[ModelEvent] = []
        self._has_warned = False
        self._checked: object = None
        self._audit_log: AuditLog | None = None
        self._fault: str | None = None

    def audit_log(self) -> AuditLog | None:
        """None while it cannot be trusted. It asks Kafka nothing, so a batch may call it."""
        if (now := (self._registry.revision, self._announced)) != self._checked:
            try:
                self._audit_log = self._registry.audit_log(self._topics.prefix, self._announced)
                self._fault = None
            except UnusableFileError as fault:
                if str(fault) != self._fault:
                    log.error("no model may serve: %s", fault)
                self._audit_log, self._fault = None, str(fault)
            self._checked = now
            self._registry.seal(self._topics.prefix, self._announced)
        return self._audit_log

    def announce(self) -> None:
        """Publish the steps that are new. After a crash a step may go out twice, with one id."""
        # Before the log is read, so that the topic cannot be ahead by a step just taken.
        if (on_the_topic := self._read_topic()) is not None:
            self._announced = on_the_topic
        elif not self._has_warned:
            self._has_warned = True
            log.warning(
                "this Kafka user may not read %s, so an older or another home folder would go "
                "unnoticed; see docs/clusters.md",
                self._topics.models,
            )
        audit_log = self.audit_log()
        if audit_log and (new := unannounced(audit_log.steps, self._announced)):
            self._publish([Outgoing.to(self._topics.models, step) for step in new])
            self._announced = self._announced + new


def announce_if_no_service_will(registry: Registry, broker: Broker) -> None:
    """Or a backup that is put back before they next start would undo a decision unseen."""
    seal = registry.file.read().seal
    if not (seal and seal.prefix):  # no service has ever run
        return
    with closing(Cluster(broker)) as cluster:
        has_topic = cluster.topic_ids([broker.topics.models])
        if not has_topic or any(map(cluster.has_members, ("inference", "retrain"))):
            return
        with closing(Publisher(broker)) as publisher:
            topic = ModelsTopic(broker, cluster)
            Announcer(registry, broker.topics, publisher.publish, topic.steps).announce()
