"""Answers the first question: is the model safe to rely on now? In doubt, it never says yes."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from streams.monitoring.join.label_wait import DAY, HOUR
from streams.runtime.heartbeat import STALE_AFTER_SECONDS
from triagewatch.console.snapshot import IncidentView, Snapshot
from triagewatch.console.wording import duration, plural

# A wholesale change shows in tens of outcomes, and most others within a few hundred.
MIN_OUTCOMES = 100
# Labels pause for a long weekend, on top of their usual delay.
QUIET_SPELL = 4 * DAY
FAR_BEHIND = HOUR
MANY_RECORDS = 1000

Tone = Literal["good", "caution", "bad", "unknown"]


class Verdict(NamedTuple):
    tone: Tone
    headline: str
    reasons: list[str]
    doubts: list[str]  # why it may be out of date


class Task(NamedTuple):
    text: str
    page: str
    action: str


def verdict_on(snapshot: Snapshot) -> Verdict:
    doubts, audit_log = list(_doubts(snapshot)), snapshot.audit_log
    if audit_log.current and not audit_log.live:
        reason = "Every referral goes to manual triage until a model is approved."
        return Verdict("caution", "The model is suspended", [reason], doubts)
    if incidents := snapshot.open_incidents:
        summaries = [_summary(incident, snapshot) for incident in incidents]
        return Verdict("bad", "No. The model does not fit clinicians' decisions", summaries, doubts)
    warnings = [*(event.summary for event in snapshot.state.open_warnings), *_backlogs(snapshot)]
    if doubts:
        return Verdict("unknown", "Cannot tell", warnings, doubts)
    if thin := list(_thin_evidence(snapshot)):
        return Verdict("unknown", "Cannot tell", thin + warnings, [])
    if warnings:
        return Verdict(
            "caution", "With care. No drift is seen, but there is a warning", warnings, []
        )
    reason = (
        "Its predictions are being checked against clinicians' decisions, and no alarm is open."
    )
    return Verdict("good", "Yes. No drift is seen", [reason], [])


def tasks_in(snapshot: Snapshot) -> list[Task]:
    tasks = [
        Task(f"Model {version} is waiting for a decision.", "models", "Compare and decide")
        for version in snapshot.candidates
    ]
    tasks += [
        Task(
            f"Model {incident.version} has an open incident.",
            f"incident-{incident.dossier.incident_id}",
            "See what changed",
        )
        for incident in snapshot.open_incidents
    ]
    if snapshot.job and snapshot.job.state == "failed":
        tasks.append(Task("Retraining has failed.", "models", "See why"))
    if snapshot.pipeline and (letters := snapshot.pipeline.dead_letters):
        text = f"{plural(len(letters), 'message')} could not be used."
        tasks.append(Task(text, "pipeline", "See why"))
    return tasks


def _summary(incident: IncidentView, snapshot: Snapshot) -> str:
    whose = "" if incident.version == snapshot.version else f"Model {incident.version}: "
    return whose + incident.opening.summary


def _doubts(snapshot: Snapshot) -> Iterator[str]:
    state, pipeline = snapshot.state, snapshot.pipeline
    yield from snapshot.faults
    if pipeline is None or snapshot.faults:
        return
    if pipeline.fault:
        yield pipeline.fault
    if (version := state.versions.get(snapshot.audit_log.live or "")) and version.retired:
        yield "The monitor has not yet heard that this model is back in use."
    lag = pipeline.lags.get("monitor")
    if not state.stepped_at:
        yield "The monitor has never run, or has lost its memory."
    elif (silence := snapshot.at - state.stepped_at) > STALE_AFTER_SECONDS:
        yield f"The monitor has been silent for {duration(silence)}."
    elif lag and (lag > MANY_RECORDS or snapshot.at - state.clock > FAR_BEHIND):
        yield f"The monitor is behind, with {plural(lag, 'message')} still to read."


def _thin_evidence(snapshot: Snapshot) -> Iterator[str]:
    if snapshot.version is None:
        yield "No model has made a prediction yet."
        return
    outcomes = snapshot.recent.outcomes
    if outcomes < MIN_OUTCOMES:
        yield (
            f"This model's predictions have been checked against {plural(outcomes, 'decision')} so "
            f"far. It takes {MIN_OUTCOMES} to say anything."
        )
        return
    patience, newest = snapshot.state.patience, snapshot.recent.last_received_at
    wait = patience.learned_wait if any(patience.delays) else 0
    if newest and snapshot.at - newest > wait + QUIET_SPELL:
        yield f"The newest referral that has been checked is {duration(snapshot.at - newest)} old."


def _backlogs(snapshot: Snapshot) -> Iterator[str]:
    if not snapshot.pipeline or not snapshot.audit_log.live:
        return
    if "inference" in snapshot.pipeline.stopped:
        yield "The inference service is not running, so new referrals get no prediction."
    if (waiting := snapshot.pipeline.lags.get("inference") or 0) > MANY_RECORDS:
        yield f"{plural(waiting, 'referral')} have no prediction yet."
