"""What the services report: drift, steps in a model's life, and records they could not use."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from schemas.base import Identifier, Message, Time
from schemas.limits import MAX_CLASSES

NO_MODEL = "none"  # the version in an event that comes before any model
# Stands in a summary for words of the notes, which only commands and pages may show.
WITHHELD = "certain words"

_PLACE = re.compile(r" at line \d+ column \d+|(?<=\bline) \d+|^(?:\w+ \d+: )+| \(and \d+ more\)")

Position = Annotated[int, Field(ge=0, lt=2**63)]  # among a model's outcomes; 0 is before the first
DriftLevel = Literal["warning", "drift", "resolved"]
DriftKind = Literal["real", "miscalibrated", "degraded", "virtual", "labels"]
ModelAction = Literal[
    "added",
    "trained",
    "approved",
    "rejected",
    "superseded",
    "promoted",
    "rolled_back",
    "suspended",
    "resumed",
    "requested",
    "acknowledged",
    "restored",
    "pruned",
]


class Onset(BaseModel):
    """The estimated start of a change. Files without times give a position alone."""

    model_config = ConfigDict(frozen=True)

    position: Position
    received_at: Time | None = None


class UnderTriage(BaseModel, frozen=True):
    """The share of referrals that clinicians marked more urgent than predicted."""

    observed: float
    expected: float
    # The referrals that were one level out, two levels, and so on.
    by_levels: list[int] = Field(max_length=MAX_CLASSES, fail_fast=True)


class Figures(BaseModel, frozen=True):
    """The numbers in an event's summary, over the outcomes since its onset."""

    outcomes: int
    observed: float
    expected: float
    labelled_share: float
    assumed_agreed: int = 0  # those of the outcomes that had no label
    under_triage: UnderTriage | None


class WithheldTerms(BaseModel, frozen=True):
    """What one `WITHHELD` stands for: keyed hashes, and where the notes that have them end."""

    keys: tuple[int, ...]
    until: float


class DriftEvent(Message):
    """A step in an incident, or one detector's own signal."""

    event_id: Identifier
    incident_id: Identifier | None = None
    raised_at: Time
    scope: Literal["incident", "signal"]
    level: DriftLevel
    kind: DriftKind
    detector: str
    model_version: Identifier
    referral_id: str | None = None
    position: Position
    onset: Onset
    group: str | None = None
    figures: Figures | None = None
    expected_accuracy: float | None = None
    summary: str
    taken_over_by: Identifier | None = None  # where that, and no recovery, has resolved it
    test: bool = False
    terms: list[str] = Field(default=[], repr=False)
    withheld: SkipJsonSchema[tuple[WithheldTerms, ...]] = Field(
        default=(), exclude_if=lambda value: not value
    )

    @property
    def key(self) -> str:
        return self.model_version

    def encode(self) -> bytes:
        """For a topic, where even a hash would say something of the referral that it names."""
        return self.model_dump_json(exclude={"terms", "withheld"}).encode()

    def to_store(self) -> bytes:
        return self.model_dump_json(exclude={"terms"}).encode()


class Scores(BaseModel):
    model_config = ConfigDict(frozen=True)

    accuracy: float
    log_loss: float
    under_triage: float | None


class GateEvidence(BaseModel):
    """A candidate beside the live model, on cases that neither had seen."""

    model_config = ConfigDict(frozen=True)

    compared_with: str | None
    cases: int
    candidate: Scores
    live: Scores | None
    refusal: str | None = None
    # The same on those of the cases that its pathways cover.
    affected: GateEvidence | None = Field(default=None, exclude_if=lambda value: not value)


class Origin(BaseModel, frozen=True):
    """How a candidate was made, and from which cases."""

    step: Literal["recalibrate", "fine-tune"]
    cases: int
    first_received_at: Time
    last_received_at: Time


class ModelEvent(Message):
    """One step in the registry, and one line of its audit log."""

    event_id: str
    at: Time
    action: ModelAction
    model_version: Identifier
    by: str
    reason: str | None = None
    replaces: Identifier | None = None
    parent: Identifier | None = None
    incident_id: str | None = None
    origin: Origin | None = None
    evidence: GateEvidence | None = None
    # A new field must default to None, or it would change the hashes of the lines already written.
    login: str | None = None
    typed_name: str | None = None
    confirmed: tuple[str, ...] | None = None  # the cautions that the person was shown
    unverified: tuple[str, ...] | None = None  # the steps that a restore could not check
    site: str | None = None  # the id of the log's first step
    hash: str | None = None  # of this step and all before it. Release 0.1 wrote none.

    @property
    def key(self) -> str:
        return "registry"


class DeadLetter(Message):
    """Points to a record that could not be used. It copies nothing from it."""

    topic: str
    partition: int
    offset: int
    reason: str

    @property
    def cause(self) -> str:
        """The reason, less where in the record it lay, so that letters of one kind add up."""
        return _PLACE.sub("", self.reason)

    @property
    def key(self) -> str:
        return f"{self.topic}/{self.partition}/{self.offset}"
