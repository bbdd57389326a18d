"""What a reader of the home folder can rely on, and what it must say of the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from schemas import InputError, ModelEvent
from streams.archive.archive_file import known_damage
from streams.monitoring.state.owner import Owner
from streams.monitoring.state.state import State
from streams.registry.audit_file import AuditFile
from streams.registry.audit_log import AuditLog
from streams.registry.trust import trusted_log


@dataclass(frozen=True)
class HomeCheck:
    audit_log: AuditLog = field(default_factory=AuditLog)  # empty if it cannot be trusted
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check_home(
    home: Path, prefix: str | None, announced: Sequence[ModelEvent] | None, state: State
) -> HomeCheck:
    """`status` and the monitor may run where there is no home folder."""
    warnings = [sentence(damage)] if (damage := known_damage(home)) else []
    try:
        file = AuditFile(home)
        known = announced if announced and file.path.exists() else ()
        audit_log = trusted_log(file.read(), home, prefix, known)
        state.owner.confirmed_by(Owner(audit_log.site))
    except (InputError, OSError) as fault:
        return HomeCheck(AuditLog(), [sentence(f"no model can be vouched for: {fault}")], warnings)
    return HomeCheck(audit_log, [], warnings)


def sentence(message: str) -> str:
    return f"{message[0].upper()}{message[1:]}."
