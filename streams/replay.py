"""The live loop in one process: the same logic, with lists for topics and a clock of its own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from classifier.cases import Progress
from classifier.model_folder import verify
from schemas import DriftEvent, Label, ModelEvent, Prediction, Referral
from streams.archive.archived_notes import ArchivedNotes
from streams.inference.predictor import Predictor
from streams.inference.rules import InferenceRules
from streams.kafka.topics import Outgoing, Partition, Record, Topics, ranges_of
from streams.monitoring.join.queue import CATCH_UP_SECONDS
from streams.monitoring.monitor import Monitor, PartitionEnds
from streams.monitoring.notes.showing import with_terms
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.counts import Counts
from streams.monitoring.state.store import MemoryStore
from streams.registry.announcer import Announcer
from streams.registry.author import Author
from streams.registry.registry import Registry
from streams.retraining.attempt import attempt
from streams.retraining.retrainer import Retrainer
from streams.retraining.rules import RetrainingRules
from streams.retraining.scoring import score_candidates

# Messages between two looks at the registry: a new model waits for 25 referrals or so.
DELIVERIES_A_BATCH = 50
TOPICS = Topics.under("replay")


@dataclass(frozen=True)
class Delivery:
    """A message from the EHR, and when it is sent."""

    at: float
    message: Referral | Label
    monitored: bool = True


class Replay:
    """Training takes no time on this clock: the stream waits for it."""

    def __init__(
        self,
        home: Path,
        model: Path,
        monitoring: MonitorRules,
        retraining: RetrainingRules,
        retrain: bool = True,
        subgroups: tuple[str, ...] = (),
    ) -> None:
        self.first_model, self._first_folder = verify(model), model
        self.registry = Registry(home, clock=lambda: self.now)
        self._announcer = Announcer(self.registry, TOPICS, self._publish, lambda: self._announced)
        self._announced: list[ModelEvent] = []
        self._retraining = retraining = retraining.model_copy(update={"subgroups": subgroups})
        self._retrains, self.notes = retrain, ArchivedNotes(home)
        # No clinician saw these predictions, so none need be blind.
        rules = InferenceRules(0.0, subgroups, retraining.threads)
        self._predictor = Predictor(self.registry, rules, read_log=self._announcer.audit_log)
        self.subgroups = subgroups
        self.store = MemoryStore()
        self._monitor = Monitor(self.store, monitoring, TOPICS, self._publish, self.notes)
        self._ends: Counter[Partition] = Counter()
        self._unread: list[Record] = []
        self.now = 0.0

    @property
    def counts(self) -> Counts:
        return self.store.state().counts

    def run(
        self, deliveries: Sequence[Delivery], progress: Progress | None = None
    ) -> Iterator[Prediction | DriftEvent | ModelEvent]:
        """Yield what the services would publish, in order."""
        in_order = sorted(deliveries, key=lambda delivery: delivery.at)
        if in_order and not self._announced:
            self.now = in_order[0].at
            self.registry.add(self._first_folder, Author("replay"))
            self._announced = self.registry.audit_log().steps  # it is no news
        with closing(Retrainer(self.registry, TOPICS, self._retraining)) as self._retrainer:
            yield from self._play(in_order, progress)
        score_candidates(self.registry, self._retraining.threads)
        self._retrains = False  # any further run trains nothing

    def _play(
        self, in_order: Sequence[Delivery], progress: Progress | None
    ) -> Iterator[Prediction | DriftEvent | ModelEvent]:
        for start in range(0, len(in_order), DELIVERIES_A_BATCH):
            batch = in_order[start : start + DELIVERIES_A_BATCH]
            yield from self._deliver(batch)
            yield from self._monitor_and_retrain(progress)
            if progress:
                progress("Replaying", start + len(batch), len(in_order))
        self.now += 2 * CATCH_UP_SECONDS
        yield from self._monitor_and_retrain(progress)
        yield from self._monitor_and_retrain(None)  # lets the monitor hear of a last promotion

    def _deliver(self, batch: Sequence[Delivery]) -> Iterator[Prediction]:
        referrals = []
        for delivery in batch:
            is_referral = isinstance(delivery.message, Referral)
            topic = TOPICS.referrals if is_referral else TOPICS.labels
            record = self._append(topic, delivery.message.encode(), delivery.at)
            if is_referral:
                referrals.append((record, delivery.monitored))
        predictions = self._predictor.answer([record for record, _ in referrals]).predictions
        for prediction, (record, monitored) in zip(predictions, referrals, strict=True):
            if monitored:
                self._append(TOPICS.predictions, prediction.encode(), record.time)
        self.now = batch[-1].at
        yield from predictions

    def _monitor_and_retrain(self, progress: Progress | None) -> Iterator[DriftEvent | ModelEvent]:
        self._announcer.announce()
        records, self._unread = self._unread, []
        if steps := [ModelEvent.decode(r.value) for r in records if r.topic == TOPICS.models]:
            self._announced = self._announced + steps
            yield from steps
        self._archive(records)
        watched = TOPICS.read_by("monitor")
        ends = {p: end for p, end in self._ends.items() if p.topic in watched}
        ranges = ranges_of([record for record in records if record.topic in watched])
        has_more = True
        while has_more:
            has_more = self._monitor.step(ranges, PartitionEnds(self.now, ends), self.now)
            yield from (with_terms(event, self.notes) for event in self._monitor.raised)
        records, self._unread = self._unread, []
        if self._retrains:
            self._archive(records)
            if self._retrainer.is_due(self.now):
                self._retrainer.note_attempt(attempt(self.registry, self._retraining, progress))

    def _archive(self, records: Sequence[Record]) -> None:
        if own := [record for record in records if record.topic in TOPICS.read_by("retrain")]:
            self._retrainer.consume(own, self.now)
            self._retrainer.forget_old_cases(self.now)

    def _publish(self, messages: Sequence[Outgoing]) -> None:
        for message in messages:
            self._append(message.topic, message.value, self.now)

    def _append(self, topic: str, value: bytes, at: float) -> Record:
        record = Record(topic, 0, self._ends[Partition(topic, 0)], at, value)
        self._ends[Partition(topic, 0)] += 1
        self._unread.append(record)
        return record
