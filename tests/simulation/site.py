"""The real monitor on a hospital's traffic. Lists stand for Kafka, and the clock is made up."""

from collections import deque
from contextlib import suppress
from dataclasses import replace
from zlib import crc32

import numpy as np

from schemas import DriftEvent, time_at
from streams.kafka.topics import Partition, Record, Topics, ranges_of
from streams.monitoring.answer import Services, answer_for
from streams.monitoring.join.inference_progress import InferenceProgress
from streams.monitoring.monitor import Monitor, PartitionEnds
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.store import MemoryStore
from streams.registry.audit_log import AuditLog
from streams.times import DAY, HOUR
from tests.simulation.hospital import START

TOPICS = Topics.under("simulation")
SECONDS_A_STEP = 4  # longer than arrivals take to settle


class CrashError(Exception):
    pass


class Site:
    def __init__(self, hospital):
        self.hospital, self.chance = hospital, np.random.default_rng(hospital.seed)
        topics, self.numbers = (TOPICS.predictions, TOPICS.labels), range(hospital.partitions)
        self.logs = {Partition(topic, n): [] for topic in topics for n in self.numbers}
        self.unanswered = [[] for _ in self.numbers]
        self.asked, self.answered = {}, {}
        self.now, self.store, self.progress = START, MemoryStore(), InferenceProgress()
        self.events, self.answers = {}, []  # events by id; a time and an answer at each look

    def run(self):
        hospital = self.hospital
        predictions, labels = map(deque, hospital.messages)
        interval = {5: 2 * DAY, 20: DAY, 50: DAY}.get(hospital.volume, 12 * HOUR)
        for look in np.arange(START + interval / 3, hospital.end, interval).tolist():
            self.now = look
            while predictions and predictions[0].at <= look:
                self._send_referral(predictions.popleft())
            while labels and labels[0].at <= look:
                self._append(TOPICS.labels, labels[0], labels.popleft().at)
            if look - interval < hospital.when("Redis lost") <= look:
                self.store = MemoryStore()
            # After a stop, inference takes one partition at a time, and the monitor goes on.
            is_backlog = hospital.during("inference stopped", look - interval)
            for number in () if hospital.during("inference stopped", look) else self.numbers:
                self._answer_referrals(number, is_backlog)
                if is_backlog:
                    self._monitor()
            self._monitor()
            answer = answer_for(self.store.state(), self.now, AuditLog(), Services())
            self.answers.append((look, answer))
        return self

    def _partition(self, message):
        return crc32(message.referral_id.encode()) % self.hospital.partitions

    def _append(self, topic, message, at):
        number = self._partition(message)
        log = self.logs[Partition(topic, number)]
        log.append(Record(topic, number, len(log), float(at), message.value))

    def _send_referral(self, message):
        if not self.hospital.is_ours:
            return self._append(TOPICS.predictions, message, message.at)
        partition = Partition(TOPICS.referrals, self._partition(message))
        offset = self.asked.get(partition, 0)
        self.asked[partition] = offset + 1
        ours = {"revised_at": time_at(message.at).isoformat(), "referral_offset": offset}
        return self.unanswered[partition.number].append(
            replace(message, fields=message.fields | ours)
        )

    def _answer_referrals(self, number, is_backlog):
        for message in self.unanswered[number]:
            self._append(TOPICS.predictions, message, self.now if is_backlog else message.at)
        partition = Partition(TOPICS.referrals, number)
        self.unanswered[number], self.answered[partition] = [], self.asked.get(partition, 0)

    def _monitor(self):
        """It reads all at once or, now and then, one partition after another."""
        if self.hospital.during("monitor stopped", self.now):
            return
        partitions = [list(self.logs)[n] for n in self.chance.permutation(len(self.logs))]
        in_turn = self.chance.random() < 0.1 or not self.store.state().cursors
        for some in [*([[each] for each in partitions] if in_turn else [partitions]), []]:
            self.now += SECONDS_A_STEP
            has_more = True
            while has_more:
                with suppress(CrashError):
                    has_more = self._step(some)

    def _step(self, partitions):
        state = self.store.state()
        self.progress.observe(self.now, dict(self.asked), self.answered, state.clock)
        offsets = state.offsets  # a few records are delivered again
        records = [r for p in partitions for r in self.logs[p][max(0, offsets.get(p, 0) - 2) :]]
        ends = {partition: len(log) for partition, log in self.logs.items()}
        seen = PartitionEnds(self.now, ends, answered_to=self.progress.answered_to)
        monitor = Monitor(self.store, MonitorRules(), TOPICS, self._publish)
        return monitor.step(ranges_of(records), seen, self.now)

    def _publish(self, messages):
        for message in messages:
            if "crashes" in self.hospital.mishaps and self.chance.random() < 0.5 / len(messages):
                raise CrashError
            if message.topic == TOPICS.drift:
                event = DriftEvent.decode(message.value)
                self.events.setdefault(event.event_id, event)
