"""Checks the audit log, the models and the archive."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import closing, suppress

from kafka.errors import KafkaError
from redis import RedisError

from classifier.cases import Note
from schemas import InputError
from streams.archive.archive import refuse_newer, require_own_archive
from streams.archive.archive_file import FILE_NAME as ARCHIVE
from streams.archive.archive_file import check_pages, connect, known_damage, naming_faults
from streams.home.files import UnusableFileError
from streams.kafka.admin import Cluster
from streams.monitoring.state.owner import Owner
from streams.registry.announced import unannounced
from streams.registry.audit_log import AuditLog
from streams.registry.models_topic import ModelsTopic
from streams.registry.registry import ROOM_FOR_A_MODEL, Registry
from streams.retraining.candidate_scores import CandidateScoreFiles
from streams.retraining.job import JobFile
from triagewatch.settings import Settings
from triagewatch.workflows.doctor.diagnosis import Diagnosis

GIGABYTE = 1e9


def check_audit_log(settings: Settings) -> Iterator[Diagnosis]:
    """And that the home folder, the topics and the Redis keys are of one site."""
    registry, announced, kafka = Registry(settings.home.absolute()), None, None
    with suppress(KafkaError, InputError), closing(Cluster(settings.broker)) as cluster:
        kafka, announced = cluster.cluster_id(), ModelsTopic(settings.broker, cluster).steps()
    audit_log = registry.audit_log(settings.prefix, announced or ())
    with suppress(RedisError):  # the servers have checks of their own
        owner = Owner.shown_by(announced or (), audit_log, kafka)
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


def check_model(settings: Settings) -> Iterator[Diagnosis]:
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


def check_disk(settings: Settings) -> Iterator[Diagnosis]:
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


def check_archive(settings: Settings) -> Iterator[Diagnosis]:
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


def check_retraining(settings: Settings) -> Iterator[Diagnosis]:
    """A file that cannot be read raises an error that names it."""
    job = JobFile(settings.home).read().job
    for version in AuditLog.of(Registry(settings.home).file.read().steps).having("candidate"):
        CandidateScoreFiles(settings.home).read(version)
    if job and job.state == "failed":
        yield Diagnosis("Retraining", "warning", f"its last try failed: {job.failure}")
