"""Is the model safe to rely on now? For the console, reports, `status` and the metrics alike.

"Yes" has to be earned: it is the answer only when every check here finds nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from humanize import naturaldelta

from schemas import DriftEvent
from streams.monitoring.state.state import State
from streams.registry.audit_log import AuditLog
from streams.runtime.heartbeat import STALE_AFTER_SECONDS
from streams.times import DAY, HOUR
from streams.wording import plural

# A wholesale change shows in tens of outcomes, and most others within a few hundred.
MIN_OUTCOMES = 100
# Labels pause for a long weekend, on top of their usual delay.
QUIET_SPELL = 4 * DAY
FAR_BEHIND = HOUR
# However slow a site's labels are, older evidence than this earns no plain "Yes".
OLD_EVIDENCE = 14 * DAY
# With one of these warnings, a change would not be seen at all.
BLINDING = {"labels_stalled", "rejected_predictions", "rejected_labels"}
MANY_RECORDS = 1000

AnswerName = Literal["yes", "with_care", "cannot_tell", "no", "suspended"]


@dataclass(frozen=True)
class Services:
    """What Kafka says of them. A file has none."""

    lags: dict[str, int | None] = field(default_factory=dict)  # None if it has never run
    stopped: list[str] = field(default_factory=list)  # those with no worker in their group
    fault: str | None = None


class Reason(NamedTuple):
    cause: str  # for the metrics
    text: str


class Answer(NamedTuple):
    name: AnswerName
    reasons: list[Reason]
    doubts: list[Reason]  # why it may be out of date
    incidents: list[DriftEvent]


def answer_for(
    state: State,
    at: float,
    audit_log: AuditLog,
    services: Services | None,
    faults: Sequence[str] = (),
    damage: Sequence[str] = (),
) -> Answer:
    """`faults` say what could not be read, and `damage` what only hampers the monitor.

    With an empty audit log, the models topic counts.
    """
    ours = audit_log.current or state.versions.current
    is_suspended = not audit_log.live if audit_log.current else state.versions.is_suspended
    in_use = _models_in_use(state)
    # Of several that have been checked enough, the one that was checked last.
    proven = [name for name in in_use if state.findings.of(name).judged >= MIN_OUTCOMES]
    newest = max(proven, key=lambda name: state.findings.of(name).checked_to or 0, default=None)
    version = ours or newest or state.versions.latest
    # After a restore, the monitor learns that a model is back only from its next prediction.
    incidents = state.findings.openings(dict.fromkeys([*state.serving, ours or ""]))
    doubts = [Reason("unreadable", fault) for fault in faults]
    if services and not faults:
        doubts += _doubts(state, at, ours, services)
    hampered = [Reason("archive", text) for text in damage]
    if is_suspended:
        text = "Every referral goes to manual triage until a model is approved."
        return Answer("suspended", [Reason("suspended", text), *hampered], doubts, incidents)
    if incidents:
        reasons = [_incident(state, event, None if in_use[1:] else version) for event in incidents]
        return Answer("no", reasons + hampered, doubts, incidents)
    warnings = [Reason(event.detector, event.summary) for event in state.open_warnings]
    warnings += hampered
    warnings += _backlogs(services) if services and ours else ()
    thin = [] if doubts else [*_thin_evidence(state, at, version)]
    thin = thin or [*_unlabelled_models(state, at, in_use)]
    if new := [name for name in in_use if name != version and name not in proven]:
        text = f"{plural(len(new), 'other model version')} in use, lately {new[-1]}"
        warnings.append(Reason("few_outcomes", f"Too little has been checked of {text}."))
    if doubts or thin or BLINDING & {warning.cause for warning in warnings}:
        return Answer("cannot_tell", thin + warnings, doubts, [])
    if (age := at - (state.findings.of(version).checked_to or at)) > OLD_EVIDENCE:
        text = (
            f"Labels come so slowly that a change in the last {age / DAY:.0f} days is not seen yet."
        )
        warnings.append(Reason("slow_labels", text))
    if warnings:
        return Answer("with_care", warnings, [], [])
    text = "Its predictions are being checked against clinicians' decisions, and no alarm is open."
    return Answer("yes", [Reason("checked", text)], [], [])


def _models_in_use(state: State) -> list[str]:
    """The last to predict, and the outside ones that nothing has replaced."""
    versions = state.versions
    return [
        name
        for name, version in versions.by_name.items()
        if name == versions.latest
        or not (version.is_ours or version.retired or version.last_turn is None)
    ]


def _unlabelled_models(state: State, at: float, versions: list[str]) -> Iterator[Reason]:
    """The checks on labels pool all models, so a busy one could hide that another has none."""
    for name in versions:
        found = state.findings.of(name)
        age = at - (found.checked_to or 0)
        if found.unchecked >= MIN_OUTCOMES / 2 and age > state.join.wait + QUIET_SPELL:
            text = f"The last {found.unchecked:,} referrals of model {name} could not be checked."
            yield Reason("stale", text)


def _incident(state: State, opening: DriftEvent, version: str | None) -> Reason:
    whose = "" if opening.model_version == version else f"Model {opening.model_version}: "
    return Reason("incident", whose + state.findings.summary_now(opening))


def _doubts(state: State, at: float, ours: str | None, services: Services) -> Iterator[Reason]:
    if services.fault:
        yield Reason("unreadable", services.fault)
    if ours in state.versions.by_name and ours not in state.serving:
        yield Reason("behind", "The monitor has not yet heard that this model is back in use.")
    lag = services.lags.get("monitor") or 0
    if not state.stepped_at:
        yield Reason("silent", "The monitor has never run, or has lost its memory.")
    elif (silence := at - state.stepped_at) > STALE_AFTER_SECONDS:
        yield Reason("silent", f"The monitor has been silent for {naturaldelta(silence)}.")
    elif lag > MANY_RECORDS or (lag and at - state.clock > FAR_BEHIND):
        yield Reason(
            "behind", f"The monitor is behind, with {plural(lag, 'message')} still to read."
        )
    elif at - state.join.caught_up_to > FAR_BEHIND:
        yield Reason(
            "behind", "The monitor is working through a backlog, or waits for inference to."
        )


def _thin_evidence(state: State, at: float, version: str | None) -> Iterator[Reason]:
    found, watermark = state.findings.of(version), state.join.watermark
    allowed, counts = QUIET_SPELL + state.join.late_senders.allowance, state.join.counts
    if version is None:
        yield Reason("few_outcomes", "No model has made a prediction yet.")
    elif found.judged < MIN_OUTCOMES:
        text = (
            f"This model's predictions have been checked against {plural(found.judged, 'decision')}"
        )
        yield Reason("few_outcomes", f"{text} so far. It takes {MIN_OUTCOMES} to say anything.")
    else:
        if (age := at - (found.checked_to or at)) > state.join.wait + allowed:
            text = f"The newest referral that has been checked is {naturaldelta(age)} old."
        elif (age := at - (watermark.newest or at)) > allowed:
            text = f"The newest referral that has come is {naturaldelta(age)} old."
        else:
            return
        if counts.future_times:
            text += f" That leaves out {counts.future_times:,} with a time in the future."
        yield Reason("stale", text)


def _backlogs(services: Services) -> Iterator[Reason]:
    if "inference" in services.stopped:
        text = "The inference service is not running, so new referrals get no prediction."
        yield Reason("inference", text)
    if (waiting := services.lags.get("inference") or 0) > MANY_RECORDS:
        yield Reason("inference", f"{plural(waiting, 'referral')} have no prediction yet.")
