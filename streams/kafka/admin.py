"""What the Kafka cluster says of our topics and groups, and the making of missing topics."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import (
    ClusterAuthorizationFailedError,
    CoordinatorLoadInProgressError,
    CoordinatorNotAvailableError,
    GroupIdNotFoundError,
    KafkaTimeoutError,
    NotCoordinatorError,
    PolicyViolationError,
    RetriableError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    UnknownBrokerIdError,
    UnknownTopicOrPartitionError,
    for_code,
)
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from schemas import InputError
from streams.errors import StartAgainError
from streams.kafka.clients import CONNECT_TIMEOUT_MS, Broker
from streams.kafka.topic_settings import TopicLayout, layout_for
from streams.kafka.topics import Partition

REQUEST_TIMEOUT_MS = 10_000
# In Kafka's protocol.
EARLIEST, LATEST, READ_COMMITTED = -2, -1, 1
_NOT_ALLOWED = (
    TopicAuthorizationFailedError,
    ClusterAuthorizationFailedError,
    PolicyViolationError,
)

log = logging.getLogger(__name__)

_once_the_coordinator_is_ready = retry(
    retry=retry_if_exception_type((CoordinatorLoadInProgressError, NotCoordinatorError)),
    wait=wait_fixed(0.2),
    stop=stop_after_delay(REQUEST_TIMEOUT_MS / 1000),
    reraise=True,
)


class TopicsChangedError(StartAgainError):
    """Topics were deleted, and perhaps made again, so our offsets in them mean nothing."""

    def __init__(self, changed: Collection[str], recreated: Collection[str]) -> None:
        super().__init__(f"{', '.join(changed)} was deleted")
        self.recreated = recreated


class Cluster:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        try:
            self._admin = self._connect()
        except KafkaTimeoutError:
            broker.access.raise_if_refused(broker.servers)
            raise
        self._group_admin = self._admin

    def close(self) -> None:
        self._drop_group_admin()
        self._admin.close()

    def provide(
        self, needed: Collection[str], retention: timedelta, optional: Collection[str] = ()
    ) -> dict[str, str]:
        """Create our missing topics where that is allowed. Return the ids of those `needed`."""
        topics, created = self._broker.topics, []
        missing = set(topics) - self._describe(topics).keys()
        brokers = self.broker_count() if missing else 0
        for topic in missing:
            wanted = layout_for(topic, topics, retention, brokers)
            layout = {
                "num_partitions": wanted.partitions,
                "replication_factor": wanted.replicas,
                "configs": wanted.configs,
            }
            try:
                with suppress(TopicAlreadyExistsError):  # another service is starting too
                    self._admin.create_topics({topic: layout})
                    created.append(topic)
            except _NOT_ALLOWED:
                fault = (
                    f"topic {topic} is missing or hidden from this Kafka user, who may not "
                    "create it; docs/clusters.md lists the topics and permissions"
                )
                if topic in optional:
                    log.warning("%s, and says which sites need this one", fault)
                    needed = set(needed) - {topic}
                elif topic in needed:
                    raise InputError(fault) from None
        self._admin.wait_for_topics([*needed, *created])
        return self.topic_ids(needed)

    def topic_ids(self, topics: Collection[str]) -> dict[str, str]:
        """Of those that exist. A topic that is deleted and made again gets a new id."""
        return {name: str(topic["topic_id"]) for name, topic in self._describe(topics).items()}

    def confirm(self, topic_ids: Mapping[str, str]) -> None:
        now = self.topic_ids(topic_ids)
        if changed := [topic for topic, known in topic_ids.items() if now.get(topic) != known]:
            raise TopicsChangedError(changed, recreated=now.keys() & changed)

    def beginnings(self, topics: Collection[str]) -> dict[Partition, int]:
        return self._offsets(topics, EARLIEST)

    def ends(self, topics: Collection[str]) -> dict[Partition, int]:
        return self._offsets(topics, LATEST)

    @_once_the_coordinator_is_ready
    def committed(self, role: str) -> dict[Partition, int]:
        group = self._broker.group(role)
        try:
            with self._asking_coordinator() as admin:
                offsets = admin.list_group_offsets(group)[group]
        except CoordinatorNotAvailableError:  # as on a cluster where no group has ever run
            return {}
        return {Partition(*partition): at.offset for partition, at in offsets.items()}

    @_once_the_coordinator_is_ready
    def has_members(self, role: str) -> bool:
        group = self._broker.group(role)
        try:
            with self._asking_coordinator() as admin:
                return bool(admin.describe_groups([group])[group]["members"])
        except CoordinatorNotAvailableError, GroupIdNotFoundError:
            return False

    def cluster_id(self) -> str:
        return str(self._admin.describe_cluster()["cluster_id"])

    def broker_count(self) -> int:
        return len(self._admin.describe_cluster()["brokers"])

    def layouts(self, topics: Collection[str]) -> dict[str, TopicLayout]:
        """Of those that exist."""
        partitions = {name: topic["partitions"] for name, topic in self._describe(topics).items()}
        asked = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in partitions]
        configs = self._admin.describe_configs(asked, config_filter="all")["topic"] if asked else {}
        return {
            topic: TopicLayout(
                len(own),
                min(len(partition["replica_nodes"]) for partition in own),
                {name: each["value"] for name, each in configs.get(topic, {}).items()},
            )
            for topic, own in partitions.items()
        }

    def retentions(self, topics: Collection[str]) -> dict[str, timedelta | None]:
        """None for a topic that keeps its records for ever."""
        layouts = self.layouts(topics).items()
        kept = {topic: int(own.configs["retention.ms"]) for topic, own in layouts if own.configs}
        return {t: timedelta(milliseconds=ms) if ms >= 0 else None for t, ms in kept.items()}

    def _connect(self) -> Any:
        return self._broker.connect(KafkaAdminClient, request_timeout_ms=REQUEST_TIMEOUT_MS)

    @contextmanager
    def _asking_coordinator(self) -> Iterator[Any]:
        """A client goes to a group's first coordinator for ever, even once that has moved."""
        self._group_admin = self._group_admin or self._connect()
        try:
            yield self._group_admin
        except RetriableError, UnknownBrokerIdError:
            self._drop_group_admin()
            raise

    def _drop_group_admin(self) -> None:
        if self._group_admin not in (None, self._admin):
            self._group_admin.close()
        self._group_admin = None

    def _describe(self, topics: Collection[str]) -> dict[str, Any]:
        described = self._admin.describe_topics(list(topics)) if topics else []
        for topic in described:  # a passing fault must not look like a deleted topic
            error = for_code(topic["error_code"])
            if issubclass(error, RetriableError) and error is not UnknownTopicOrPartitionError:
                raise error(topic["name"])
        return {topic["name"]: topic for topic in described if not topic["error_code"]}

    def _offsets(self, topics: Collection[str], which: int) -> dict[Partition, int]:
        wanted = {
            TopicPartition(name, partition["partition_index"]): which
            for name, topic in self._describe(topics).items()
            for partition in topic["partitions"]
        }
        if not wanted:
            return {}
        offsets = self._admin.list_partition_offsets(wanted, READ_COMMITTED, CONNECT_TIMEOUT_MS)
        return {Partition(*partition): at.offset for partition, at in offsets.items()}
