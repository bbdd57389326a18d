"""What the monitor is told of a model, and of each of its turns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from schemas import Scale


class Approved(NamedTuple):
    """See `Approval`."""

    cases: int
    under_triaged: int
    most_urgent: int
    most_urgent_missed: int


@dataclass(frozen=True)
class Model:
    """What the monitor knows of one version."""

    version: str
    scale: Scale
    calibration_cases: int | None
    groups: Sequence[str]  # the names of groups 1, 2 and so on
    confidence_only: bool = False  # its classes are stand-ins, which no sentence may name
    max_under_triage: float | None = None
    approved: Approved | None = None


class Moment(NamedTuple):
    """The referral behind an outcome, and when it was judged."""

    referral_id: str
    judged_at: float
    place: float = 0.0  # among the notes: live, when it was received; in a file, its turn
