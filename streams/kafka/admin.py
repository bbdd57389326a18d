"""What the Kafka cluster says of our topics and groups, and the making of missing topics."""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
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
    UnknownTopicOrPartitionError,
    for_code,
)
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from schemas import InputError
from streams.kafka.clients import CONNECT_TIMEOUT_MS, MAX_BATCH_BYTES, Broker
from streams.kafka.topics import Partition

PARTITIONS = 4  # the most inference workers that can share the referrals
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


class TopicsChangedError(Exception):
    """Topics were deleted, and perhaps made again, so our offsets in them mean nothing."""

    def __init__(self, changed: Collection[str], recreated: Collection[str]) -> None:
        super().__init__(f"{', '.join(changed)} was deleted")
        self.recreated = recreated


class Cluster:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        try:
            self._admin = broker.connect(KafkaAdminClient, request_timeout_ms=REQUEST_TIMEOUT_MS)
        except KafkaTimeoutError:
            broker.access.raise_if_refused(broker.servers)
            raise

    def close(self) -> None:
        self._admin.close()

    def provide(
        self, needed: Collection[str], retention: timedelta, optional: Collection[str] = ()
    ) -> dict[str, str]:
        """Create our missing topics where that is allowed. Return the ids of those `needed`."""
        topics, created = self._broker.topics, []
        busy = (topics.referrals, topics.predictions, topics.labels)
        for topic in set(topics) - self._describe(topics).keys():
            # A store that is rebuilt needs every erasure, and a restore every step.
            is_for_ever = topic in (topics.erasures, topics.models)
            kept_ms = -1 if is_for_ever else retention // timedelta(milliseconds=1)
            layout = {
                "num_partitions": PARTITIONS if topic in busy else 1,
                "configs": {
                    "retention.ms": str(kept_ms),
                    "max.message.bytes": str(MAX_BATCH_BYTES),
                },
            }
            try:
                with suppress(TopicAlreadyExistsError):  # another service is starting too
                    self._admin.create_topics({topic: layout})
                    created.append(topic)
            except _NOT_ALLOWED:
                fault = (
                    f"topic {topic} is missing or hidden from this Kafka user, who may not "
                    "create it; docs/deploying.md lists the topics and permissions"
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
            offsets = self._admin.list_group_offsets(group)[group]
        except CoordinatorNotAvailableError:  # as on a cluster where no group has ever run
            return {}
        return {Partition(*partition): at.offset for partition, at in offsets.items()}

    @_once_the_coordinator_is_ready
    def has_members(self, role: str) -> bool:
        group = self._broker.group(role)
        try:
            return bool(self._admin.describe_groups([group])[group]["members"])
        except CoordinatorNotAvailableError, GroupIdNotFoundError:
            return False

    def fewest_replicas(self, topics: Collection[str]) -> int:
        partitions = (p for topic in self._describe(topics).values() for p in topic["partitions"])
        return min(len(partition["replica_nodes"]) for partition in partitions)

    def cluster_id(self) -> str:
        return str(self._admin.describe_cluster()["cluster_id"])

    def broker_count(self) -> int:
        return len(self._admin.describe_cluster()["brokers"])

    def configs(self, topics: Collection[str], name: str) -> dict[str, str]:
        wanted = [ConfigResource(ConfigResourceType.TOPIC, topic, [name]) for topic in topics]
        described = self._admin.describe_configs(wanted, config_filter="all")["topic"]
        return {topic: own[name]["value"] for topic, own in described.items() if name in own}

    def retentions(self, topics: Collection[str]) -> dict[str, timedelta | None]:
        """None for a topic that keeps its records for ever."""
        kept = {topic: int(ms) for topic, ms in self.configs(topics, "retention.ms").items()}
        return {t: timedelta(milliseconds=ms) if ms >= 0 else None for t, ms in kept.items()}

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
