"""The audit log's steps in words, the same for commands and pages."""

from collections.abc import Collection, Sequence

from schemas import ModelEvent
from streams.registry.audit_log import AuditLog
from streams.wording import visible
from triagewatch.output.terminal import print_table

_WHAT = {
    "added": "Added model {version}",
    "trained": "Trained model {version}",
    "approved": "Approved model {version}",
    "resumed": "Resumed model {version}",
    "promoted": "Model {version} went live",
    "rejected": "Rejected model {version}",
    "superseded": "Withdrew model {version}",
    "rolled_back": "Rolled back to model {version}",
    "suspended": "Suspended model {version}",
    "requested": "Asked for retraining",
    "acknowledged": "Acknowledged incident {incident} of model {version}",
    "restored": "Restored the home folder",
    "pruned": "Deleted the files of model {version}",
}


def what_was_done(step: ModelEvent) -> str:
    text = _WHAT[step.action].format(version=step.model_version, incident=step.incident_id)
    return f"{text}, in place of {step.replaces}" if step.replaces else text


def names_in(step: ModelEvent) -> tuple[str, str, str]:
    """The name to show, and any other that the log has, after the words that say what it is."""
    if step.login and step.login != step.by:
        return step.by, "typed under the login", step.login
    if step.typed_name and step.typed_name != step.by:
        return step.by, "signed in, and typed the name", step.typed_name
    return step.by, "", ""


def who_did(step: ModelEvent) -> str:
    """For a terminal. The marks keep a right-to-left name from taking its neighbours with it."""
    name, relation, other = (
        text if text.isascii() else f"{text}\N{LEFT-TO-RIGHT MARK}"
        for text in (" ".join(visible(each).split()) for each in names_in(step))
    )
    return f"{name} ({relation} {other})" if other else name


def what_serves(audit_log: AuditLog) -> str:
    if audit_log.live:
        return f"Model {audit_log.live} is live."
    if audit_log.current:
        return f"Model {audit_log.current} is suspended, so every referral goes to manual triage."
    return "No model is live."


def remarks_on(step: ModelEvent, unverified: Collection[str]) -> list[str]:
    confirmed = [f"Confirmed in spite of: {', '.join(step.confirmed)}."] if step.confirmed else []
    doubt = "A restore could not verify this line, so it may have been altered."
    return confirmed + [doubt] * (step.event_id in unverified)


def print_steps(steps: Sequence[ModelEvent], unverified: Collection[str], title: str) -> None:
    rows = [
        (
            f"{step.at:%Y-%m-%d %H:%M}",
            step.action.replace("_", " "),
            step.model_version,
            who_did(step),
            " ".join([*visible(step.reason or "").split(), *remarks_on(step, unverified)]) or None,
        )
        for step in steps
    ]
    print_table(("when (UTC)", "step", "model", "by", "reason"), rows, title)
