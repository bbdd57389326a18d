"""What a reader of the home folder can rely on, and what it must say of the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from schemas import InputError, ModelEvent
from streams.archive.archive_file import known_damage
from streams.monitoring.state.owner import Owner
from streams.monitoring.state.state import State
from streams.registry.audit_log import AuditLog
from streams.registry.registry import Registry


@dataclass(frozen=True)
class HomeCheck:
    audit_log: AuditLog = field(default_factory=AuditLog)  # empty if it cannot be trusted
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check_home(
    registry: Registry, prefix: str | None, announced: Sequence[ModelEvent] | None, state: State
) -> HomeCheck:
    """`status` and the monitor may run where there is no home folder."""
    warnings = [sentence(damage)] if (damage := known_damage(registry.home)) else []
    try:
        audit_log = registry.audit_log(prefix, (announced or ()) if registry.has_log else ())
        state.owner.confirmed_by(Owner(audit_log.site))
    except (InputError, OSError) as fault:
        return HomeCheck(AuditLog(), [sentence(f"no model can be vouched for: {fault}")], warnings)
    return HomeCheck(audit_log, [], warnings)


def sentence(message: str) -> str:
    return f"{message[0].upper()}{message[1:]}."
