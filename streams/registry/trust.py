"""Whether the audit log may be acted on. It loads no numpy, so that `status` is quick."""

from collections.abc import Sequence
from pathlib import Path

from schemas import ModelEvent
from streams.home.files import UnusableFileError
from streams.registry.announced import (
    OtherSiteError,
    describe_dispute,
    disputed_step,
    require_own_topics,
)
from streams.registry.audit_file import AUDIT_LOG, AuditContents
from streams.registry.audit_log import AuditLog

UNTRUSTED = "the audit log cannot be trusted"


def trusted_log(
    contents: AuditContents,
    home: Path,
    prefix: str | None = None,
    announced: Sequence[ModelEvent] = (),
) -> AuditLog:
    """Only if it is whole, and agrees with what is given of the site's topics."""
    audit_log, fault = AuditLog.of(contents.steps), contents.fault
    if prefix and contents.seal and contents.seal.prefix not in (None, prefix):
        raise OtherSiteError(
            f"{home} is the home folder of the prefix {contents.seal.prefix}, and not of {prefix}; "
            "mend `home` or `prefix`, or to move the site run `triagewatch restore`"
        )
    if not fault:
        require_own_topics(audit_log, announced, home)
        if disputed := dispute_in(contents, announced):
            fault = describe_dispute(contents.steps, disputed)
    if fault:
        raise UnusableFileError(
            f"{home / AUDIT_LOG} cannot be trusted: {fault}; "
            "`triagewatch restore` recovers it from the models topic"
        )
    return audit_log


def dispute_in(contents: AuditContents, announced: Sequence[ModelEvent]) -> ModelEvent | None:
    """One that a service has seen still counts, even if the topic has since lost that step."""
    seen = [contents.seal.disputed] if contents.seal and contents.seal.disputed else []
    return disputed_step(contents.steps, announced) or disputed_step(contents.steps, seen)
