"""Checks Kafka, Redis and who may use the console."""

from collections.abc import Iterator
from contextlib import closing

from redis import ResponseError

from streams.kafka.admin import Cluster
from streams.monitoring.state.redis_store import may_evict
from triagewatch.settings import Settings
from triagewatch.workflows.doctor.diagnosis import Diagnosis

NEARLY_FULL = 0.8  # of Redis's memory limit


def check_kafka(settings: Settings) -> Iterator[Diagnosis]:
    broker = settings.broker
    with closing(Cluster(broker)) as cluster:
        brokers = cluster.broker_count()
        yield Diagnosis("Kafka", "ok", f"{brokers} broker(s) answer at {settings.kafka}")
        if broker.access.mechanism and not broker.access.tls:
            detail = "the password and patient text cross the network unencrypted"
            yield Diagnosis("Kafka", "warning", detail, "unset kafka_tls, and use a TLS listener")
        present = cluster.topic_ids(broker.topics)
        if missing := [topic for topic in broker.topics if topic not in present]:
            fix = "`triagewatch run` creates them if it may; otherwise see docs/deploying.md"
            yield Diagnosis("Topics", "warning", f"missing or hidden: {', '.join(missing)}", fix)
        if present:
            faults = list(_topic_faults(settings, cluster, list(present), brokers))
            yield from faults or [Diagnosis("Topics", "ok", f"{len(present)} keep what they must")]


def _topic_faults(
    settings: Settings, cluster: Cluster, present: list[str], brokers: int
) -> Iterator[Diagnosis]:
    topics, retentions = settings.broker.topics, cluster.retentions(present)
    if len(retentions) < len(present):
        fix = "allow this Kafka user DescribeConfigs on them"
        yield Diagnosis("Topics", "warning", "their settings cannot be read", fix)
    for topic, kept in retentions.items():
        if kept is None:
            continue
        detail = f"{topic} keeps {kept.days} days, too few to rebuild a lost Redis"
        if topic == topics.models:
            detail = f"{topic} keeps {kept.days} days, too few to restore an older audit log"
        if topic in (topics.erasures, topics.models):
            yield Diagnosis("Topics", "warning", detail, "set its retention.ms to -1")
        elif topic in topics.read_by("monitor") and kept < settings.join_retention:
            fix = f"set its retention.ms to {settings.join_retention.total_seconds() * 1000:.0f}"
            yield Diagnosis("Topics", "warning", detail, fix)
    for topic, policy in cluster.configs(present, "cleanup.policy").items():
        if "compact" in policy and topic != topics.erasures:
            detail = f"{topic} is compacted, which drops all but the last message of a key"
            yield Diagnosis("Topics", "failed", detail, "set its cleanup.policy to delete")
    if brokers > 1 and cluster.fewest_replicas(present) == 1:
        detail = "some have one copy, which is lost with its broker"
        yield Diagnosis("Topics", "warning", detail, "raise their replication factor")


def check_redis(settings: Settings) -> Iterator[Diagnosis]:
    store = settings.store
    store.state()
    try:
        info = store.info()
    except ResponseError:
        fix = "allow this Redis user INFO, or see yourself that it is noeviction and append-only"
        yield Diagnosis("Redis", "warning", "it answers, but its settings cannot be read", fix)
        return
    yield Diagnosis("Redis", "ok", f"version {info['redis_version']} answers")
    if may_evict(info):
        detail = f"it may evict the monitor's keys ({info['maxmemory_policy']})"
        yield Diagnosis("Redis memory", "failed", detail, "set maxmemory-policy to noeviction")
    elif info["used_memory"] > NEARLY_FULL * info["maxmemory"] > 0:
        detail = f"{info['used_memory_human']} of {info['maxmemory_human']} is used"
        yield Diagnosis(
            "Redis memory", "warning", detail, "raise maxmemory, or the monitor will wait"
        )
    else:
        yield Diagnosis("Redis memory", "ok", "it will not evict the monitor's keys")
    if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
        yield Diagnosis("Redis persistence", "failed", "it cannot save", "make room on its disk")
    elif info.get("aof_enabled"):
        yield Diagnosis("Redis persistence", "ok", "it is append-only")
    else:
        detail = "it is not append-only, so after a restart the monitor must rebuild from Kafka"
        yield Diagnosis("Redis persistence", "warning", detail, "set appendonly to yes")


def check_console(settings: Settings) -> Iterator[Diagnosis]:
    if settings.console_secret and settings.approvers is None:
        detail = "everyone who can open it may approve or suspend a model"
        yield Diagnosis("Console", "warning", detail, "list those who may in the setting approvers")
