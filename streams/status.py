"""How the live system stands, read from the registry, Redis and Kafka."""

import time
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from pathlib import Path

import msgspec
from pydantic import BaseModel

from schemas import DriftEvent, time_at
from streams.archive.archived_notes import ArchivedNotes
from streams.home.check import check_home
from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker
from streams.kafka.lag import lag_of
from streams.kafka.topics import ROLES
from streams.monitoring.answer import AnswerName, Services, answer_for
from streams.monitoring.notes.showing import show_terms_in_state
from streams.monitoring.state.redis_connection import RedisConnection
from streams.monitoring.state.state import State
from streams.registry.audit_log import AuditLog
from streams.registry.models_topic import ModelsTopic
from streams.retraining.job import Job, JobFile

VERDICTS = {"yes": "no drift seen", "with_care": "warning", "no": "drift"}


class Waiting(BaseModel):
    """The referral whose label the monitor's queue is waiting for."""

    referral_id: str
    since: datetime
    until: datetime | None


class SiteStatus(BaseModel):
    answer: AnswerName
    reasons: list[str]
    verdict: str  # the answer, in the monitor's words
    model_version: str | None
    expected_accuracy: float | None  # by the latest model's own confidence
    state: str  # watching, waiting for labels, training, awaiting approval, failed or suspended
    candidates: list[str]
    lag: int
    lag_by_service: dict[str, int | None]  # None for a service that has never run
    open_incidents: list[DriftEvent]
    warnings: list[DriftEvent]
    counts: dict[str, int]
    waiting_for: Waiting | None
    retraining: Job | None


def site_status(
    broker: Broker, redis: RedisConnection, home: Path, roles: Iterable[str] = ROLES
) -> SiteStatus:
    state = redis.state()
    show_terms_in_state(state, ArchivedNotes(home))
    with closing(Cluster(broker)) as cluster:
        services = read_services(broker, cluster, state, roles)
        announced = ModelsTopic(broker, cluster).steps()
    found, held_up = check_home(home, broker.prefix, announced, state), state.join.held_up
    audit_log, job = found.audit_log, JobFile(home).read().job
    answer = answer_for(state, time.time(), audit_log, services, found.faults, found.warnings)
    latest = state.findings.of(audit_log.live or state.versions.latest)
    return SiteStatus(
        answer=answer.name,
        reasons=[reason.text for reason in answer.reasons + answer.doubts],
        verdict=VERDICTS.get(answer.name, answer.name.replace("_", " ")),
        expected_accuracy=latest.health.expected_accuracy,
        model_version=audit_log.live,
        state=_state_of(audit_log, job),
        candidates=audit_log.having("candidate"),
        lag=sum(lag or 0 for lag in services.lags.values()),
        lag_by_service=services.lags,
        open_incidents=answer.incidents,
        warnings=state.open_warnings,
        counts=msgspec.structs.asdict(state.counts),
        waiting_for=held_up
        and Waiting(
            referral_id=held_up.referral_id,
            since=time_at(held_up.predicted_at),
            until=None if held_up.until is None else time_at(held_up.until),
        ),
        retraining=job,
    )


def _state_of(audit_log: AuditLog, job: Job | None) -> str:
    """What most needs a person's attention comes first."""
    if audit_log.current and not audit_log.live:
        return "suspended"
    if audit_log.having("candidate"):
        return "awaiting approval"
    if job and job.state != "finished":
        return job.state
    return "watching" if audit_log.live else "no model"


def read_services(
    broker: Broker, cluster: Cluster, state: State, roles: Iterable[str] = ROLES
) -> Services:
    services = Services()
    for role in roles:
        offsets = state.offsets if role == "monitor" else cluster.committed(role)
        if not (runs := cluster.has_members(role)):
            services.stopped.append(role)
        services.lags[role] = lag_of(role, offsets, cluster, broker) if offsets or runs else None
    return services
