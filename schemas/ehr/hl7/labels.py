"""The clinician's decisions in a message."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from schemas.echo import has_statement
from schemas.ehr.hl7.message import NULL, Hl7Message
from schemas.ehr.hl7.observations import CORRECTED, NO_RESULT, WITHDRAWN
from schemas.ehr.mapping import EhrMapping
from schemas.ehr.subjects import is_acuity
from schemas.limits import MAX_LABEL_LENGTH
from schemas.referrals import Label

UNREAD_ACUITY = "an acuity, as the setting hl7_label is not set"


class Triage(NamedTuple):
    label: str | None  # None if it is withdrawn
    observed_at: datetime | None
    amends: bool  # it corrects or withdraws an earlier one, and has that one's time


def triages_in(message: Hl7Message, mapping: EhrMapping) -> Iterator[Triage]:
    if (place := mapping.label_place) is None:
        if any(is_acuity(each.codes) for each in message.by_name.get("OBX", ())):
            message.lost.append(UNREAD_ACUITY)
        return
    for segment in message.having(place):
        if has_statement(segment.raw(place.field)):
            continue
        label = segment.at(place) or segment.value(place.field, place.component or 2)
        status, at = "", None
        if segment.name == "OBX":
            status, at = segment.value(11), message.time_at(segment, 14, mapping.zone)
        if label == NULL or status in WITHDRAWN:
            yield Triage(None, at, amends=True)
        elif len(label) > MAX_LABEL_LENGTH:
            message.lost.append(f"{place}: a label of over {MAX_LABEL_LENGTH} characters")
        elif label and status not in NO_RESULT:
            yield Triage(mapping.class_of(label), at, amends=status == CORRECTED)


def latest_label(triages: list[Triage], referral_id: str, sent_at: datetime | None) -> list[Label]:
    """A referral's later label corrects its earlier one."""

    def place(triage: Triage) -> tuple[bool, float]:
        at = None if triage.amends else triage.observed_at
        return triage.label is not None, at.timestamp() if at else math.inf

    label, at, amends = max(reversed(triages), key=place)
    at = sent_at if amends else at or sent_at
    return [Label.checked(referral_id=referral_id, label=label, labelled_at=at)]


def acuities(triages: list[Triage], referral_id: str, sent_at: datetime | None) -> list[Label]:
    """All that a visit's message has, for `label_that_counts` to choose among."""
    if Triage(None, None, amends=True) in triages:
        # It does not say which was wrong, so one that stands beside it is the right one.
        standing = (triage.label for triage in triages if triage.label is not None)
        triages = [Triage(next(standing, None), None, amends=True)]
    return [
        Label.checked(
            referral_id=referral_id, label=label, labelled_at=sent_at, corrects_acuity_at=at
        )
        if amends
        else Label.checked(
            referral_id=referral_id, label=label, labelled_at=at or sent_at, is_acuity=True
        )
        for label, at, amends in triages
    ]
