"""Topic names, and the records that travel on them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # `triagewatch --help` imports this module, and must not wait for pydantic
    from schemas import DeadLetter, Message


class TopicUse(NamedTuple):
    reads: str
    writes: str
    may_write: str = ""  # at some sites, so the service starts without the right to


TOPIC_USES = {
    # Only a referral in HL7 v2 or FHIR can have a label in it.
    "inference": TopicUse("referrals", "predictions models dead_letters", may_write="labels"),
    "monitor": TopicUse("predictions labels models erasures", "drift drift_signals dead_letters"),
    "retrain": TopicUse("referrals labels drift erasures", "models dead_letters"),
    "results": TopicUse("predictions", "dead_letters"),
    "alerts": TopicUse("drift", ""),
    "listen": TopicUse("", "referrals labels"),
    "serve": TopicUse("predictions", "referrals labels"),
}
SERVICE_NAMES = tuple(TOPIC_USES)
ROLES = ("inference", "monitor", "retrain")  # the loop. Each is a consumer group, as is results.


class Topics(NamedTuple):
    referrals: str
    predictions: str
    labels: str
    drift: str
    drift_signals: str
    models: str
    dead_letters: str
    erasures: str

    @classmethod
    def under(cls, prefix: str) -> Topics:
        return cls(*(f"{prefix}.{name}" for name in TOPIC_NAMES))

    @property
    def prefix(self) -> str:
        return self.models.removesuffix(".models")

    @property
    def kinds(self) -> dict[str, type[Message]]:
        """The message that each topic carries."""
        from schemas import DeadLetter, DriftEvent, Erasure, Label, ModelEvent, Prediction, Referral

        kinds = Referral, Prediction, Label, DriftEvent, DriftEvent, ModelEvent, DeadLetter, Erasure
        return dict(zip(self, kinds, strict=True))

    def read_by(self, role: str) -> tuple[str, ...]:
        return self._named(TOPIC_USES[role].reads)

    def written_by(self, role: str) -> tuple[str, ...]:
        return self._named(TOPIC_USES[role].writes) + self.optional_for(role)

    def optional_for(self, role: str) -> tuple[str, ...]:
        return self._named(TOPIC_USES[role].may_write)

    def _named(self, names: str) -> tuple[str, ...]:
        return tuple(getattr(self, name) for name in names.split())


TOPIC_NAMES = tuple(name.replace("_", "-") for name in Topics._fields)


class Partition(NamedTuple):
    topic: str
    number: int


class Outgoing(NamedTuple):
    """A message ready to publish."""

    topic: str
    key: str
    value: bytes
    time: float | None = None  # for the record; now, if None

    @classmethod
    def to(cls, topic: str, message: Message, time: float | None = None) -> Outgoing:
        return cls(topic, message.key, message.encode(), time)

    def __repr__(self) -> str:
        return f"Outgoing({self.topic})"


@dataclass(frozen=True, slots=True)
class Record:
    """A message as it was consumed. `time` is Kafka's, in Unix seconds."""

    topic: str
    partition: int
    offset: int
    time: float
    value: bytes = field(repr=False)
    is_resubmitted: bool = False

    def dead_letter(self, reason: object) -> DeadLetter:
        from schemas import DeadLetter

        return DeadLetter(
            topic=self.topic, partition=self.partition, offset=self.offset, reason=str(reason)
        )


@dataclass(frozen=True)
class RecordRange:
    """Every record of a partition from `start` up to `end`.

    There may be fewer records than offsets: transactions and retention leave holes.
    """

    partition: Partition
    start: int
    end: int
    records: list[Record]


def ranges_of(records: list[Record]) -> list[RecordRange]:
    """Group records into unbroken runs of offsets."""
    runs: dict[tuple[str, int], list[list[Record]]] = {}
    for record in records:
        of_partition = runs.setdefault((record.topic, record.partition), [])
        if of_partition and of_partition[-1][-1].offset + 1 == record.offset:
            of_partition[-1].append(record)
        else:
            of_partition.append([record])
    return [
        RecordRange(Partition(*partition), run[0].offset, run[-1].offset + 1, run)
        for partition, of_partition in runs.items()
        for run in of_partition
    ]
