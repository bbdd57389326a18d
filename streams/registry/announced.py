"""Checks the audit log against the steps that have been announced on the models topic."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from more_itertools import unique_everseen

from schemas import InputError, ModelEvent
from streams.registry.audit_log import AuditLog
from streams.wording import moment


class OtherSiteError(InputError):
    """The home folder, the topics and the Redis keys are not all of one site."""


def site_of(announced: Iterable[ModelEvent]) -> str | None:
    """The topics belong to the first home folder to have used them."""
    return next((step.site for step in announced if step.site), None)


def own_steps(on_the_topic: Sequence[ModelEvent]) -> list[ModelEvent]:
    """Once each, and without any that another home folder has slipped in."""
    steps, site = list(unique_everseen(on_the_topic, lambda s: s.event_id)), site_of(on_the_topic)
    first = next((number for number, step in enumerate(steps) if step.site), len(steps))
    return steps[:first] + [step for step in steps[first:] if step.site == site]


def is_of_these_topics(audit_log: AuditLog, announced: Sequence[ModelEvent]) -> bool:
    if site := site_of(announced):
        return site == audit_log.site
    known = {step.event_id for step in audit_log.steps}
    return not announced or any(step.event_id in known for step in announced)


def require_own_topics(audit_log: AuditLog, announced: Sequence[ModelEvent], home: Path) -> None:
    if not is_of_these_topics(audit_log, announced):
        own = "an audit log of its own" if audit_log.steps else "no audit log"
        raise OtherSiteError(
            f"{home} is not the home folder that these topics belong to: it has {own}, and the "
            f"models topic has another, up to {_describe(announced[-1])}; set `home` to the site's "
            "folder, use another `prefix`, or if that folder is lost run `triagewatch restore`"
        )


def disputed_step(
    steps: Sequence[ModelEvent], announced: Sequence[ModelEvent]
) -> ModelEvent | None:
    """An announced step that the log lacks, or gives otherwise.

    The last one's hash answers for all before it. Earlier ones may be missing from the log of a
    site that restored a backup under release 0.1.
    """
    by_id = {step.event_id: step for step in steps}
    for step in announced:
        if (own := by_id.get(step.event_id)) and not agrees(own, step):
            return step
    for last in announced[-1:]:
        own = by_id.get(last.event_id)
        is_chained_anew = any(s.action == "restored" and s.at > last.at for s in steps)
        if own is None or not (is_chained_anew or last.hash in (None, own.hash)):
            return last
    return None


def agrees(own: ModelEvent, announced: ModelEvent) -> bool:
    """A worker of release 0.1 announces only the fields that it knows."""
    known = announced.model_fields_set - {"hash"}
    return own.model_dump(include=known) == announced.model_dump(include=known)


def describe_dispute(steps: Sequence[ModelEvent], disputed: ModelEvent) -> str:
    if any(step.event_id == disputed.event_id for step in steps):
        return f"it differs from the models topic at or before {_describe(disputed)}"
    return f"it is older than the models topic, which goes on to {_describe(disputed)}"


def unannounced(steps: Sequence[ModelEvent], announced: Sequence[ModelEvent]) -> list[ModelEvent]:
    """Those after the last that the topic has. It may have lost earlier ones by age."""
    known = {step.event_id for step in announced}
    done = max((n for n, step in enumerate(steps, 1) if step.event_id in known), default=0)
    return list(steps[done:])


def _describe(step: ModelEvent) -> str:
    return f'"{step.action.replace("_", " ")} {step.model_version}" on {moment(step.at)}'
