"""Checks Kafka, Redis and who may use the console."""

from collections.abc import Iterator
from contextlib import closing

from humanize import naturalsize

from streams.kafka.admin import Cluster
from streams.kafka.topic_settings import TopicLayout, faults_in, layout_for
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
        layouts = cluster.layouts(broker.topics)
    if missing := [topic for topic in broker.topics if topic not in layouts]:
        fix = "`triagewatch run` creates them if it may; otherwise see docs/clusters.md"
        yield Diagnosis("Topics", "warning", f"missing or hidden: {', '.join(missing)}", fix)
    if layouts:
        faults = list(_topic_faults(settings, layouts, brokers))
        yield from faults or [Diagnosis("Topics", "ok", f"{len(layouts)} keep what they must")]


def _topic_faults(
    settings: Settings, layouts: dict[str, TopicLayout], brokers: int
) -> Iterator[Diagnosis]:
    topics = settings.broker.topics
    if not all(layout.configs for layout in layouts.values()):
        fix = "allow this Kafka user DescribeConfigs on them"
        yield Diagnosis("Topics", "warning", "their settings cannot be read", fix)
    for topic, found in layouts.items():
        wanted = layout_for(topic, topics, settings.join_retention, brokers)
        for is_grave, detail, fix in faults_in(topic, topics, found, wanted):
            yield Diagnosis("Topics", "failed" if is_grave else "warning", f"{topic} {detail}", fix)


def check_redis(settings: Settings) -> Iterator[Diagnosis]:
    store = settings.store
    store.state()
    if not (info := store.info()):
        fix = "allow this Redis user INFO, or see yourself that it is noeviction and append-only"
        yield Diagnosis("Redis", "warning", "it answers, but its settings cannot be read", fix)
        return
    yield Diagnosis("Redis", "ok", f"version {info.get('redis_version', 'unknown')} answers")
    used, limit = info.get("used_memory", 0), info.get("maxmemory", 0)
    if (evicts := may_evict(info)) is None:
        detail = "it does not say whether it may evict the monitor's keys"
        yield Diagnosis("Redis memory", "warning", detail, "see yourself that it is noeviction")
    elif evicts:
        detail = f"it may evict the monitor's keys ({info['maxmemory_policy']})"
        yield Diagnosis("Redis memory", "failed", detail, "set maxmemory-policy to noeviction")
    elif used > NEARLY_FULL * limit > 0:
        detail = f"{naturalsize(used)} of {naturalsize(limit)} is used"
        yield Diagnosis(
            "Redis memory", "warning", detail, "raise maxmemory, or the monitor will wait"
        )
    else:
        yield Diagnosis("Redis memory", "ok", "it will not evict the monitor's keys")
    if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
        yield Diagnosis("Redis persistence", "failed", "it cannot save", "make room on its disk")
    elif "aof_enabled" not in info:
        detail = "it does not say whether it is append-only"
        yield Diagnosis("Redis persistence", "warning", detail, "see yourself that it is")
    elif info["aof_enabled"]:
        yield Diagnosis("Redis persistence", "ok", "it is append-only")
    else:
        detail = "it is not append-only, so after a restart the monitor must rebuild from Kafka"
        yield Diagnosis("Redis persistence", "warning", detail, "set appendonly to yes")


def check_console(settings: Settings) -> Iterator[Diagnosis]:
    if settings.console_secret and settings.approvers is None:
        detail = "everyone who can open it may approve or suspend a model"
        yield Diagnosis("Console", "warning", detail, "list those who may in the setting approvers")
