"""Takes a person's decision once, on what they saw, and with its cautions confirmed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from schemas import DriftEvent, InputError, ModelEvent
from streams.decisions.cautions import Caution, cautions_for
from streams.monitoring.state.owner import Owner
from streams.monitoring.state.state import State
from streams.registry.announced import OtherSiteError
from streams.registry.audit_log import SWITCHES
from streams.registry.author import Author
from streams.registry.registry import Registry

Verb = Literal["approve", "reject", "rollback", "suspend", "acknowledge"]
_LOGGED_AS = {
    "approve": ("approved", "resumed"),
    "reject": ("rejected",),
    "rollback": ("rolled_back",),
    "suspend": ("suspended",),
    "acknowledge": ("acknowledged",),
}


class UnconfirmedError(InputError):
    def __init__(self, version: str, cautions: Sequence[Caution]) -> None:
        super().__init__(f"confirm each warning about model {version} to make it live")
        self.version, self.cautions = version, cautions


@dataclass(frozen=True)
class Proposal:
    verb: Verb
    author: Author
    subject: str = ""  # a model's version or an incident's id, or the start of it
    steps_seen: int | None = None  # in the audit log, when the person looked
    confirmed: Collection[str] = ()  # the cautions' names


def decide(
    proposal: Proposal,
    registry: Registry,
    state: State | None,
    incidents: Sequence[DriftEvent] = (),
) -> ModelEvent:
    """Return the step that records it, which is the earlier one if it is sent twice.

    `incidents` are the openings of those that can be acknowledged.
    """
    with registry.locked():
        audit_log, author = registry.audit_log(), proposal.author
        if state:
            state.owner.confirmed_by(Owner(audit_log.site))
        if proposal.steps_seen is not None:
            since = audit_log.steps[proposal.steps_seen :]
            if repeated := next((step for step in since if _records(step, proposal)), None):
                return repeated
            if any(_outdates(step, proposal) for step in since):
                raise InputError("the models have changed since you looked; look again")
        match proposal.verb:
            case "approve":
                version = audit_log.resolve(proposal.subject)
                return registry.approve(version, _confirming(version, proposal, registry, state))
            case "rollback":
                return registry.roll_back(
                    _confirming(audit_log.previous, proposal, registry, state)
                )
            case "reject":
                return registry.reject(proposal.subject, author)
            case "suspend":
                return registry.suspend(author)
            case "acknowledge":
                return _acknowledge(proposal, registry, state, incidents)


def _confirming(
    version: str | None, proposal: Proposal, registry: Registry, state: State | None
) -> Author:
    audit_log = registry.audit_log()
    if version is None or audit_log.statuses[version] in ("live", "rejected"):
        return proposal.author  # the registry has its own answer
    registry.verify(version)
    cautions = cautions_for(version, audit_log, registry, state)
    if any(caution.name not in proposal.confirmed for caution in cautions):
        raise UnconfirmedError(version, cautions)
    return replace(proposal.author, confirmed=tuple(each.name for each in cautions) or None)


def _acknowledge(
    proposal: Proposal, registry: Registry, state: State | None, incidents: Sequence[DriftEvent]
) -> ModelEvent:
    if state is None:
        raise InputError("the monitor's findings cannot be read; try again when they can")
    if state.owner.site and not registry.has_log:
        raise OtherSiteError(f"{registry.home} is not this site's home folder; set `home`")
    start = proposal.subject.strip().lower()
    matches = [each for each in incidents if start and (each.incident_id or "").startswith(start)]
    if len(matches) != 1:
        fault = "matches several incidents" if matches else "is not an incident"
        raise InputError(f'"{proposal.subject}" {fault}; see `triagewatch incidents list`')
    incident = matches[0]
    return registry.acknowledge(incident.incident_id or "", incident.model_version, proposal.author)


def _records(step: ModelEvent, proposal: Proposal) -> bool:
    subject = step.incident_id if proposal.verb == "acknowledge" else step.model_version
    return (
        step.action in _LOGGED_AS[proposal.verb]
        and subject == proposal.subject
        and Author(step.by, step.reason, step.login, step.typed_name) == proposal.author
    )


def _outdates(step: ModelEvent, proposal: Proposal) -> bool:
    """A new candidate or a note elsewhere must not hold up a suspension."""
    ends_it = step.action in ("rejected", "superseded") and step.model_version == proposal.subject
    return proposal.verb != "acknowledge" and (ends_it or step.action in SWITCHES)
