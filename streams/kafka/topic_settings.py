"""The settings that we rely on in a topic: for making one, and for finding faults in another's."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import NamedTuple

from humanize import naturaldelta, naturalsize

from streams.kafka.clients import MAX_BATCH_BYTES
from streams.kafka.topics import Topics

PARTITIONS = 4  # the most inference workers that can share the referrals
REPLICAS = 3
FOR_EVER = -1
ONE_MS = timedelta(milliseconds=1)
CLOCKS_DIFFER = timedelta(minutes=1)


class TopicLayout(NamedTuple):
    partitions: int
    replicas: int
    configs: Mapping[str, str]  # empty if this user may not read them


class TopicFault(NamedTuple):
    is_grave: bool  # it loses or falsifies records in everyday use
    detail: str
    fix: str


def layout_for(topic: str, topics: Topics, retention: timedelta, brokers: int) -> TopicLayout:
    """Nothing that we rely on is left to the cluster's defaults, which have one replica."""
    # A store that is rebuilt needs every erasure, and a restore every step.
    is_for_ever = topic in (topics.erasures, topics.models)
    configs = {
        "cleanup.policy": "delete",
        "max.message.bytes": MAX_BATCH_BYTES,
        "message.timestamp.type": "CreateTime",
        "retention.bytes": FOR_EVER,
        "retention.ms": FOR_EVER if is_for_ever else retention // ONE_MS,
    }
    replicas = min(brokers, REPLICAS)
    configs["min.insync.replicas"] = max(1, replicas - 1)
    is_busy = topic in (topics.referrals, topics.predictions, topics.labels)
    return TopicLayout(
        PARTITIONS if is_busy else 1, replicas, {k: str(v) for k, v in configs.items()}
    )


def faults_in(
    topic: str, topics: Topics, found: TopicLayout, wanted: TopicLayout
) -> Iterator[TopicFault]:
    if found.replicas == 1 < wanted.replicas:
        yield TopicFault(
            False, "has one copy, which is lost with its broker", "raise its replication factor"
        )
    if topic == topics.referrals and found.partitions == 1:
        detail = "has one partition, so a second inference worker would stand idle"
        yield TopicFault(False, detail, f"raise its partitions to {wanted.partitions}")
    for name, value in found.configs.items():
        if harm := _harm_of(name, value, topic, topics, found, wanted):
            is_grave, detail, better = harm
            yield TopicFault(
                is_grave, detail, f"set its {name} to {better or wanted.configs[name]}"
            )


def _harm_of(
    name: str, value: str, topic: str, topics: Topics, found: TopicLayout, wanted: TopicLayout
) -> tuple[bool, str, object] | None:
    """Whether it is grave, what it does, and a better value if `wanted` has none."""
    kept_ms = int(wanted.configs["retention.ms"])
    has_our_times = topic in (topics.referrals, topics.predictions, topics.labels)
    match name:
        case "cleanup.policy" if "compact" in value and topic != topics.erasures:
            return True, "is compacted, which drops all but the last message of a key", None
        case "retention.ms" if int(value) >= 0 and not 0 <= kept_ms <= int(value):
            return False, f"keeps {_span(value)}, too little to {_use_of(topic, topics)}", None
        case "retention.bytes" if int(value) >= 0:
            return False, f"drops its oldest records at {naturalsize(value)} a partition", None
        case "max.message.bytes" if int(value) < MAX_BATCH_BYTES and topic != topics.erasures:
            return False, f"refuses a message of over {naturalsize(value)}", None
        case "message.timestamp.type" if value != "CreateTime" and has_our_times:
            return True, "replaces the times by which a referral's messages are put in order", None
        # The second is its name before Kafka 3.6.
        case "message.timestamp.before.max.ms" | "message.timestamp.difference.max.ms" if (
            has_our_times and int(value) < kept_ms
        ):
            return False, f"refuses a record that is dated {_span(value)} back", kept_ms
        case "message.timestamp.after.max.ms" if int(value) < (least := CLOCKS_DIFFER // ONE_MS):
            return False, f"refuses a record from a clock that is {_span(value)} ahead", least
        case "unclean.leader.election.enable" if value == "true" and found.replicas > 1:
            return False, "may lose acknowledged records when a broker fails", "false"
        case "min.insync.replicas" if int(value) == 1 and found.replicas >= REPLICAS:
            return False, "may acknowledge a record that only one broker has", 2
        case "min.insync.replicas" if int(value) >= found.replicas > 1:
            return False, "takes no record while one broker is down", found.replicas - 1
    return None


def _span(milliseconds: str) -> str:
    return naturaldelta(int(milliseconds) * ONE_MS, months=False, minimum_unit="milliseconds")


def _use_of(topic: str, topics: Topics) -> str:
    uses = {
        topics.models: "restore an older audit log",
        topics.erasures: "erase again in a store that is rebuilt",
        topics.referrals: "put a late update with its referral, or to rebuild the archive",
    }
    in_redis = topic in (topics.predictions, topics.labels)
    return uses.get(topic, "rebuild a lost Redis" if in_redis else "outlast a long stop")
