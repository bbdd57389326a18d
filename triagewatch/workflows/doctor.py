"""The checks behind `doctor`. They mend nothing."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Literal, NamedTuple

from kafka.errors import KafkaError
from redis import RedisError, ResponseError

from classifier.cases import Note
from schemas import InputError
from streams.archive.archive import refuse_newer, require_own_archive
from streams.archive.archive_file import FILE_NAME as ARCHIVE
from streams.archive.archive_file import check_pages, connect, known_damage, naming_faults
from streams.home_files import UnusableFileError
from streams.kafka.admin import Cluster
from streams.monitoring.state.owner import Owner
from streams.monitoring.state.redis_store import may_evict
from streams.registry.announced import site_of, unannounced
from streams.registry.audit_log import AuditLog
from streams.registry.models_topic import ModelsTopic
from streams.registry.registry import ROOM_FOR_A_MODEL, Registry
from streams.retraining.candidate_scores import CandidateScoreFiles
from streams.retraining.job import JobFile
from triagewatch.output.errors import explain_fault
from triagewatch.settings import Settings

NEARLY_FULL = 0.8  # of Redis's memory limit
GIGABYTE = 1e9


class Diagnosis(NamedTuple):
    check: str
    result: Literal["ok", "warning", "failed"]
    detail: str
    fix: str | None = None


def examine(settings: Settings) -> Iterator[Diagnosis]:
    checks = {
        "Kafka": _kafka,
        "Redis": _redis,
        "Audit log": _audit_log,
        "Model": _model,
        "Disk": _disk,
        "Archive": _archive,
        "Retraining": _retraining,
        "Console": _console,
    }
    for name, check in checks.items():
        try:
            yield from check(settings)
        except (KafkaError, RedisError, InputError, OSError, ModuleNotFoundError) as error:
            detail, _, fix = explain_fault(error).partition("; ")
            yield Diagnosis(name, "failed", detail, fix or None)


def _kafka(settings: Settings) -> Iterator[Diagnosis]:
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


def _redis(settings: Settings) -> Iterator[Diagnosis]:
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


def _audit_log(settings: Settings) -> Iterator[Diagnosis]:
    """And that the home folder, the topics and the Redis keys are of one site."""
    registry, announced, kafka = Registry(settings.home.absolute()), None, None
    with suppress(KafkaError, InputError), closing(Cluster(settings.broker)) as cluster:
        kafka, announced = cluster.cluster_id(), ModelsTopic(settings.broker, cluster).steps()
    audit_log = registry.audit_log(settings.prefix, announced or ())
    with suppress(RedisError):  # the servers have checks of their own
        owner = Owner(site_of(announced or ()) or audit_log.site, kafka)
        settings.redis_connection.state().owner.confirmed_by(owner)
    detail = f"its {len(audit_log.steps):,} steps are as they were written"
    if announced is None:
        fix = "allow this Kafka user, and inference and retrain, Read on it" if kafka else None
        detail = "it is whole, but cannot be checked against the models topic"
        yield Diagnosis("Audit log", "warning", detail, fix)
    elif waiting := unannounced(audit_log.steps, announced):
        yield Diagnosis("Audit log", "ok", f"{detail}; {len(waiting):,} are not yet on the topic")
    else:
        yield Diagnosis("Audit log", "ok", f"{detail}, and agree with the models topic")


def _model(settings: Settings) -> Iterator[Diagnosis]:
    registry = Registry(settings.home)
    try:
        live = registry.audit_log().live
    except UnusableFileError:
        yield Diagnosis("Model", "failed", "none may serve until the audit log is mended")
        return
    if live is None:
        fix = "`triagewatch models add DIR` or `models approve`, unless you watch your own model"
        yield Diagnosis("Model", "warning", "none is live, so referrals need manual triage", fix)
        return
    from classifier.serving.classifier import Classifier

    try:
        registry.verify(live)
        answers = Classifier.load(registry.folder(live)).predict([Note("chest pain")])
        fault = answers.refusals[0]
    except InputError as error:
        fault = str(error)
    if fault:
        fix = "add it again from a good copy, or run `triagewatch models rollback`"
        yield Diagnosis("Model", "failed", f"{live} cannot answer: {fault}", fix)
    else:
        yield Diagnosis("Model", "ok", f"{live} is whole, and answers")


def _disk(settings: Settings) -> Iterator[Diagnosis]:
    home = settings.home.absolute()
    folder = next(path for path in (home, *home.parents) if path.exists())
    detail = f"{shutil.disk_usage(folder).free / GIGABYTE:.1f} GB is free under {home}"
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        fix = "give this user the folder, or set TRIAGEWATCH_HOME"
        yield Diagnosis("Disk", "failed", f"{home} cannot be written", fix)
    elif shutil.disk_usage(folder).free < ROOM_FOR_A_MODEL:
        fix = f"free {ROOM_FOR_A_MODEL / GIGABYTE:.1f} GB, which retraining may need"
        yield Diagnosis("Disk", "failed", detail, fix)
    else:
        yield Diagnosis("Disk", "ok", detail)


def _archive(settings: Settings) -> Iterator[Diagnosis]:
    home = settings.home.absolute()
    if not (archive := home / ARCHIVE).exists():
        with suppress(KafkaError, InputError), closing(Cluster(settings.broker)) as cluster:
            if cluster.committed("retrain"):
                fix = "put back a backup, or the worker will have only the cases that Kafka has"
                yield Diagnosis("Archive", "failed", f"{archive} is missing", fix)
        return
    if archive.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        detail = "other users can open the patient text in it"
        yield Diagnosis("Archive", "failed", detail, f"chmod 600 {archive}")
    if damage := known_damage(home):
        raise InputError(damage)
    with naming_faults(home), closing(connect(home, "rw")) as db:
        refuse_newer(db, home)
        check_pages(db)
        require_own_archive(db, settings.prefix, home)
    yield Diagnosis("Archive", "ok", f"every page of {archive} can be read")


def _retraining(settings: Settings) -> Iterator[Diagnosis]:
    """A file that cannot be read raises an error that names it."""
    job = JobFile(settings.home).read().job
    for version in AuditLog.of(Registry(settings.home).file.read().steps).having("candidate"):
        CandidateScoreFiles(settings.home).read(version)
    if job and job.state == "failed":
        yield Diagnosis("Retraining", "warning", f"its last try failed: {job.failure}")


def _console(settings: Settings) -> Iterator[Diagnosis]:
    if settings.console_secret and settings.approvers is None:
        detail = "everyone who can open it may approve or suspend a model"
        yield Diagnosis("Console", "warning", detail, "list those who may in the setting approvers")
