"""What a person must be told, and confirm, before a model goes live."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from classifier.model_folder import read_manifest
from schemas import InputError, Scale
from schemas.scale import fold
from streams.monitoring.state.state import State
from streams.registry.audit_log import AuditLog
from streams.registry.registry import CHANGE_UNDONE, Registry
from streams.retraining.candidate_scores import CandidateScoreFiles
from streams.retraining.schedule import MIN_GATE_CASES
from streams.wording import percent, plural


class Caution(NamedTuple):
    name: str  # for the audit log, which may not have an incident's words
    text: str


def cautions_for(
    version: str, audit_log: AuditLog, registry: Registry, state: State | None
) -> list[Caution]:
    """`state` is None if the monitor's findings cannot be read."""
    if audit_log.stints(version):
        cautions = _of_returning(version, audit_log, state)
    else:
        cautions = _of_a_newcomer(version, audit_log, registry)
    return [*cautions, *_of_another_scale(version, audit_log.current, registry)]


def _of_returning(version: str, audit_log: AuditLog, state: State | None) -> Iterator[Caution]:
    if state and state.findings.of(version).judged:
        for opening in state.findings.openings([version]):
            text = f"Its incident was never resolved. {state.findings.summary_now(opening)}"
            yield Caution(f"open incident {opening.incident_id}", text)
    elif _had_an_incident(version, audit_log):
        text = "It has had an incident, and the monitor cannot say that this is over."
        yield Caution("earlier incident", text)
    elif state is None:
        text = "The monitor's findings cannot be read, so it may have an open incident."
        yield Caution("incidents unknown", text)


def _had_an_incident(version: str, audit_log: AuditLog) -> bool:
    return any(
        step.incident_id
        and version == (step.evidence.compared_with if step.evidence else step.model_version)
        for step in audit_log.steps
    )


def _of_a_newcomer(version: str, audit_log: AuditLog, registry: Registry) -> Iterator[Caution]:
    made = audit_log.registration(version)
    both = [made.evidence]
    with suppress(InputError):  # a record that cannot be read is no evidence
        both.append(CandidateScoreFiles(registry.home).read(version).evidence)
    trials = [each for each in both if each and (each.cases >= MIN_GATE_CASES or made.origin)]
    if not trials:
        text = (
            f"There is no evidence on it here: it has not been scored on {MIN_GATE_CASES} of this "
            "site's labelled referrals that it was not trained on."
        )
        yield Caution("no evidence", text)
    elif (most := max(trials, key=lambda each: each.cases)).refusal:
        text = f"It does not pass the checks for a new model: {most.refusal}. It agreed with "
        text += (
            f"clinicians on {percent(most.candidate.accuracy)} of {plural(most.cases, 'referral')}"
        )
        text += f", against {percent(most.live.accuracy)}." if most.live else "."
        yield Caution("failed the gate", text)
    elif all(each.compared_with != audit_log.current for each in trials):
        text = f"It has not been compared with model {audit_log.current}, which it would replace."
        yield Caution("compared with another model", text)
    if audit_log.steps_of(version)[-1].reason == CHANGE_UNDONE:
        yield Caution("change undone", "It has learned a change that has since been undone.")


def _of_another_scale(version: str, current: str | None, registry: Registry) -> Iterator[Caution]:
    try:
        new, old = (
            read_manifest(registry.folder(each)).scale for each in (version, current or version)
        )
    except InputError:  # a damaged model is refused as it goes live, and must not hold another back
        return
    if fold(_described(new)) != fold(_described(old)):
        text = (
            f"Its classes are {_described(new)}. Those of the model in use are {_described(old)}."
        )
        yield Caution("another scale", text)


def _described(scale: Scale) -> str:
    if scale.urgency:
        return f"{', '.join(scale.urgency)}, most urgent first"
    return f"{', '.join(sorted(scale.classes, key=fold))}, in no order"
