"""Drift events, registry steps and the order of urgency, as sentences."""

from schemas import DriftEvent, ModelEvent, Scale
from schemas.events import GateEvidence
from triagewatch.output.terminal import remarks, results

_COLOURS = {"drift": "bold red", "warning": "yellow", "resolved": "green"}


def print_event(event: DriftEvent | ModelEvent, as_json: bool = False) -> None:
    if as_json:
        print(event.model_dump_json(), flush=True)
    elif isinstance(event, ModelEvent):
        results.print(describe_step(event), soft_wrap=True)
    else:
        what = event.level.upper() if event.scope == "incident" else f"signal: {event.level}"
        where = f"outcome {event.position:,} of model {event.model_version}"
        heading = f"{what} ({event.kind}, {event.detector}) at {where}"
        results.print(heading, style=_COLOURS[event.level], soft_wrap=True)
        results.print(f"  {event.summary}", soft_wrap=True)


def describe_step(step: ModelEvent) -> str:
    action: str = "rolled back to" if step.action == "rolled_back" else step.action
    if step.origin and step.origin.step == "recalibrate":
        action = "recalibrated to"
    detail = describe_evidence(step.evidence) if step.evidence else step.reason
    return f"{action.capitalize()} model {step.model_version}" + (f": {detail}" if detail else "")


def describe_evidence(evidence: GateEvidence) -> str:
    text = f"{evidence.candidate.accuracy:.0%} right on {evidence.cases:,} new cases"
    if evidence.live:
        text += f", against {evidence.live.accuracy:.0%} for {evidence.compared_with}"
    if (own := evidence.affected) and own.live:
        text += (
            f"; on the {own.cases:,} that its pathways cover, {own.candidate.accuracy:.0%} against "
            f"{own.live.accuracy:.0%}"
        )
    return text


def describe_verdict(evidence: GateEvidence) -> str:
    figures = describe_evidence(evidence)
    return f"{figures}; {evidence.refusal}" if evidence.refusal else figures


def remark_on_urgency(scale: Scale, stated: bool) -> None:
    if scale.urgency is None:
        remarks.print("Under-triage needs --urgency, which lists the classes most urgent first.")
    elif scale.is_standard and not stated:
        remarks.print(f"Assumed that {scale.urgency[0]} is most urgent; --urgency changes that.")
