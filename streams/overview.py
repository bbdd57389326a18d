"""How the live system stands, read from the registry, Redis and Kafka."""

from contextlib import closing
from datetime import datetime
from typing import Literal

import msgspec
from kafka import KafkaAdminClient
from pydantic import BaseModel

from schemas import DriftEvent, time_at
from streams.broker import Broker
from streams.monitoring.redis_store import RedisStore
from streams.monitoring.state import State, Version
from streams.partition_reader import PartitionReader
from streams.registry import Ledger, Registry
from streams.retraining.job import Job, JobFile
from streams.topics import Partition

# A monitor that has judged nothing has seen nothing wrong, which is not the same as healthy.
Verdict = Literal["drift", "warning", "nothing judged yet", "no drift seen"]


class Waiting(BaseModel):
    """The referral whose label the monitor's queue is waiting for."""

    referral_id: str
    since: datetime
    until: datetime | None


class Overview(BaseModel):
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


def overview(broker: Broker, store: RedisStore, registry: Registry) -> Overview:
    state, ledger = store.state(), registry.ledger()
    lags = _lags(broker, state)
    held_up, job = state.held_up, JobFile(registry.home).read().job
    serving = [version for version in state.versions.values() if not version.retired]
    incidents = [DriftEvent.decode(e) for version in serving for e in version.incidents.values()]
    notices = [state.notices, *(version.vitals.notices for version in serving)]
    warnings = [DriftEvent.decode(event) for each in notices for event in each.open.values()]
    latest = state.versions.get(ledger.live or state.latest_version or "", Version())
    quiet: Verdict = "no drift seen" if latest.judged else "nothing judged yet"
    return Overview(
        verdict="drift" if incidents else "warning" if warnings else quiet,
        expected_accuracy=latest.vitals.expected_accuracy,
        model_version=ledger.live,
        state=_state_of(ledger, job),
        candidates=ledger.having("candidate"),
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


def _state_of(ledger: Ledger, job: Job | None) -> str:
    """What most needs a person's attention comes first."""
    if ledger.current and not ledger.live:
        return "suspended"
    if ledger.having("candidate"):
        return "awaiting approval"
    if job and job.state != "finished":
        return job.state
    return "watching" if ledger.live else "no model"


def _lags(broker: Broker, state: State) -> dict[str, int | None]:
    """The records that each service has yet to read."""
    topics = broker.topics
    inputs = {
        "inference": [topics.referrals],
        "monitor": [topics.predictions, topics.labels],
        "retrain": [topics.referrals, topics.labels, topics.drift],
    }
    with closing(PartitionReader(broker, topics)) as reader:
        firsts, ends = reader.beginnings(), reader.ends()
    offsets = {"monitor": {partition: cursor.offset for partition, cursor in state.cursors.items()}}
    with closing(KafkaAdminClient(**broker.client_options)) as admin:
        groups = {group["group_id"] for group in admin.list_groups()}
        for role in ("inference", "retrain"):
            if (group := broker.group(role)) in groups:
                committed = admin.list_group_offsets(group)[group]
                offsets[role] = {Partition(*p): at.offset for p, at in committed.items()}
    return {
        role: sum(
            max(0, end - max(firsts[partition], offsets[role].get(partition, 0)))
            for partition, end in ends.items()
            if partition.topic in read
        )
        if role in offsets
        else None
        for role, read in inputs.items()
    }
