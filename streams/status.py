"""How the live system stands, read from the registry, Redis and Kafka."""

from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
from pydantic import BaseModel

from schemas import DriftEvent, time_at
from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker
from streams.kafka.lag import lag_of
from streams.kafka.topics import ROLES
from streams.monitoring.state.redis_connection import RedisConnection
from streams.monitoring.state.summary import StateSummary, Version
from streams.registry.audit_log import AuditLog, read_audit_log
from streams.retraining.job import Job, JobFile

# A monitor that has judged nothing has seen nothing wrong, which is not the same as healthy.
Verdict = Literal["drift", "warning", "nothing judged yet", "no drift seen"]


class Waiting(BaseModel):
    """The referral whose label the monitor's queue is waiting for."""

    referral_id: str
    since: datetime
    until: datetime | None


class SiteStatus(BaseModel):
    verdict: Verdict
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


def site_status(broker: Broker, redis: RedisConnection, home: Path) -> SiteStatus:
    state, audit_log = redis.read(StateSummary), read_audit_log(home)
    lags = lags_of_services(broker, state)
    held_up, job = state.held_up, JobFile(home).read().job
    incidents, warnings = state.open_incidents, state.open_warnings
    latest = state.versions.get(audit_log.live or state.latest_version or "", Version())
    quiet: Verdict = "no drift seen" if latest.judged else "nothing judged yet"
    # As after a restore. The monitor learns of it only from the model's next prediction.
    if latest.retired and audit_log.live:
        incidents += map(DriftEvent.decode, latest.incidents.values())
    return SiteStatus(
        verdict="drift" if incidents else "warning" if warnings else quiet,
        expected_accuracy=latest.vitals.expected_accuracy,
        model_version=audit_log.live,
        state=_state_of(audit_log, job),
        candidates=audit_log.having("candidate"),
        lag=sum(lag or 0 for lag in lags.values()),
        lag_by_service=lags,
        open_incidents=incidents,
        warnings=warnings,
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


def lags_of_services(broker: Broker, state: StateSummary) -> dict[str, int | None]:
    """None for a service that has never run."""
    with closing(Cluster(broker)) as cluster:
        offsets = {
            role: state.offsets if role == "monitor" else cluster.committed(role) for role in ROLES
        }
        return {
            role: lag_of(role, own, cluster, broker) if own or cluster.has_members(role) else None
            for role, own in offsets.items()
        }
