"""The monitor's findings, as the commands that decide or list read them."""

from redis import RedisError

from schemas import InputError
from streams.archive.archived_notes import ArchivedNotes
from streams.decisions.incident_list import IncidentView, incidents_in, read_histories
from streams.decisions.proposal import Verb
from streams.home.check import check_home
from streams.monitoring.notes.showing import show_terms_in_state
from streams.monitoring.state.state import State
from streams.registry.registry import Registry
from triagewatch.output.terminal import remarks
from triagewatch.settings import Settings


def findings_for_a_decision(settings: Settings, verb: Verb, version: str) -> State | None:
    """Only a return to a model needs them, and Redis being down must not prevent even that."""
    registry = Registry(settings.home)
    audit_log, seal = registry.audit_log(), registry.file.read().seal
    returning = {"approve": version, "rollback": audit_log.previous}.get(verb)
    if not (returning and audit_log.stints(returning := audit_log.resolve(returning))):
        return None
    try:
        state = settings.redis_connection.state()
    except RedisError, InputError:
        has_never_run = seal and not seal.prefix and audit_log.steps[0].hash
        return State() if has_never_run else None
    show_terms_in_state(state, ArchivedNotes(settings.home), [returning])
    return state


def all_incidents(settings: Settings) -> tuple[list[IncidentView], State]:
    store, notes = settings.store, ArchivedNotes(settings.home)
    state = store.state()
    home = check_home(settings.home, settings.prefix, None, state)
    for fault in home.faults:
        remarks.print(f"Acknowledgements cannot be shown. {fault}")
    show_terms_in_state(state, notes, state.findings.checked)
    histories = read_histories(store, state.findings.checked, notes)
    return incidents_in(histories, state, home.audit_log), state
