"""Answers the first question: is the model safe to rely on now? In doubt, it never says yes."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from streams.monitoring.join.label_wait import DAY, HOUR
from streams.runtime.heartbeat import STALE_AFTER_SECONDS
from triagewatch.console.snapshot import Incident, Picture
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


def verdict_on(picture: Picture) -> Verdict:
    doubts, ledger = list(_doubts(picture)), picture.ledger
    if ledger.current and not ledger.live:
        reason = "Every referral goes to manual triage until a model is approved."
        return Verdict("caution", "The model is suspended", [reason], doubts)
    if incidents := picture.open_incidents:
        summaries = [_summary(incident, picture) for incident in incidents]
        return Verdict("bad", "No. The model does not fit clinicians' decisions", summaries, doubts)
    warnings = [*(event.summary for event in picture.state.open_warnings), *_backlogs(picture)]
    if doubts:
        return Verdict("unknown", "Cannot tell", warnings, doubts)
    if thin := list(_thin_evidence(picture)):
        return Verdict("unknown", "Cannot tell", thin + warnings, [])
    if warnings:
        return Verdict(
            "caution", "With care. No drift is seen, but there is a warning", warnings, []
        )
    reason = (
        "Its predictions are being checked against clinicians' decisions, and no alarm is open."
    )
    return Verdict("good", "Yes. No drift is seen", [reason], [])


def tasks_in(picture: Picture) -> list[Task]:
    tasks = [
        Task(f"Model {version} is waiting for a decision.", "models", "Compare and decide")
        for version in picture.candidates
    ]
    tasks += [
        Task(
            f"Model {incident.version} has an open incident.",
            f"incident-{incident.dossier.incident_id}",
            "See what changed",
        )
        for incident in picture.open_incidents
    ]
    if picture.job and picture.job.state == "failed":
        tasks.append(Task("Retraining has failed.", "models", "See why"))
    if picture.pipeline and (letters := picture.pipeline.dead_letters):
        text = f"{plural(len(letters), 'message')} could not be used."
        tasks.append(Task(text, "pipeline", "See why"))
    return tasks


def _summary(incident: Incident, picture: Picture) -> str:
    whose = "" if incident.version == picture.version else f"Model {incident.version}: "
    return whose + incident.opening.summary


def _doubts(picture: Picture) -> Iterator[str]:
    state, pipeline = picture.state, picture.pipeline
    yield from picture.faults
    if pipeline is None or picture.faults:
        return
    if pipeline.fault:
        yield pipeline.fault
    if (version := state.versions.get(picture.ledger.live or "")) and version.retired:
        yield "The monitor has not yet heard that this model is back in use."
    lag = pipeline.lags.get("monitor")
    if not state.stepped_at:
        yield "The monitor has never run, or has lost its memory."
    elif (silence := picture.at - state.stepped_at) > STALE_AFTER_SECONDS:
        yield f"The monitor has been silent for {duration(silence)}."
    elif lag and (lag > MANY_RECORDS or picture.at - state.clock > FAR_BEHIND):
        yield f"The monitor is behind, with {plural(lag, 'message')} still to read."


def _thin_evidence(picture: Picture) -> Iterator[str]:
    if picture.version is None:
        yield "No model has made a prediction yet."
        return
    outcomes = picture.recent.outcomes
    if outcomes < MIN_OUTCOMES:
        yield (
            f"This model's predictions have been checked against {plural(outcomes, 'decision')} so "
            f"far. It takes {MIN_OUTCOMES} to say anything."
        )
        return
    patience, newest = picture.state.patience, picture.recent.last_received_at
    wait = patience.learned_wait if any(patience.delays) else 0
    if newest and picture.at - newest > wait + QUIET_SPELL:
        yield f"The newest referral that has been checked is {duration(picture.at - newest)} old."


def _backlogs(picture: Picture) -> Iterator[str]:
    if not picture.pipeline or not picture.ledger.live:
        return
    if "inference" in picture.pipeline.stopped:
        yield "The inference service is not running, so new referrals get no prediction."
    if (waiting := picture.pipeline.lags.get("inference") or 0) > MANY_RECORDS:
        yield f"{plural(waiting, 'referral')} have no prediction yet."
