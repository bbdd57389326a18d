"""Makes an older or damaged audit log whole again from the models topic."""

import shutil
from collections.abc import Sequence
from typing import NamedTuple

from schemas import InputError, ModelEvent
from schemas.events import NO_MODEL
from streams.registry.announced import agrees, disputed_step, site_of
from streams.registry.audit_file import AuditContents, Seal, hashes_of
from streams.registry.audit_log import AuditLog
from streams.registry.author import Author
from streams.registry.registry import Registry


class Recovery(NamedTuple):
    audit_log: AuditLog
    recovered: list[ModelEvent]
    unverified: list[ModelEvent]
    why_suspended: str | None


def recover_audit_log(
    registry: Registry, prefix: str, announced: Sequence[ModelEvent], author: Author
) -> Recovery:
    """No decision is undone. If one may be missing, no model serves until a person says so."""
    with registry.locked():
        contents = registry.file.read()
        own = {step.event_id: step for step in contents.steps}
        recovered = [
            s for s in announced if s.event_id not in own or not agrees(own[s.event_id], s)
        ]
        steps = sorted((own | {s.event_id: s for s in recovered}).values(), key=lambda s: s.at)
        unverified = _unverified(contents, steps, announced)
        audit_log, site = AuditLog.of(steps), site_of(announced)
        audit_log.take(
            "restored",
            audit_log.current or NO_MODEL,
            author,
            unverified=[step.event_id for step in unverified] or None,
            **({"site": site} if site else {}),
        )
        # An empty topic vouches for nothing.
        is_whole = bool(announced) and not unverified and _is_whole(contents, steps)
        why = _why_to_suspend(registry, audit_log.live, is_whole) if audit_log.live else None
        if audit_log.live and why:
            audit_log.take("suspended", audit_log.live, Author.ourselves(why))
        if registry.has_log:
            aside = f"audit-before-{audit_log.steps[-1].at:%Y%m%dT%H%M%S}.jsonl"
            shutil.copyfile(registry.file.path, registry.home / aside)
        chained = registry.file.write(audit_log.steps)
        registry.file.seal(chained, Seal(prefix=prefix))
    return Recovery(AuditLog.of(chained), recovered, unverified, why)


def _unverified(
    contents: AuditContents, steps: Sequence[ModelEvent], announced: Sequence[ModelEvent]
) -> list[ModelEvent]:
    """Those that neither the chain, the seal nor the topic vouches for."""
    sealed = steps[: contents.seal.steps] if contents.seal and contents.seal.fits(steps) else []
    chained = contents.steps[: contents.verified if contents.fault else None]
    known = {step.event_id for step in (*chained, *sealed, *announced)}
    return [step for step in steps if step.event_id not in known]


def _is_whole(contents: AuditContents, steps: Sequence[ModelEvent]) -> bool:
    """Whether they are one unbroken record, which reaches as far as anything is known to have."""
    seal = contents.seal or Seal()
    if (contents.fault and not contents.seal) or not seal.fits(steps):
        return False
    if seal.disputed and disputed_step(steps, [seal.disputed]):
        return False
    # A step that was taken on an older copy has a hash that leaves out what that copy lacked.
    chain = zip(steps, hashes_of(steps)[1:], strict=True)
    return all(step.hash in (None, own) for step, own in chain)


def _why_to_suspend(registry: Registry, live: str, is_whole: bool) -> str | None:
    if not is_whole:
        return "the restore could not show that the audit log has every decision"
    try:
        registry.verify(live)
    except InputError:
        return "the restored home folder lacks this model's files"
    return None
