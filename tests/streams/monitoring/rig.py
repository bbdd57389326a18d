"""A monitor with lists for topics and a clock that the test moves."""

import json
from collections import defaultdict
from datetime import timedelta

from schemas import time_at
from streams.kafka.topics import Partition, Record, Topics, ranges_of
from streams.monitoring.answer import Services, answer_for
from streams.monitoring.monitor import Monitor, PartitionEnds
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.store import MemoryStore
from streams.registry.audit_log import AuditLog

TOPICS = Topics.under("test")
START = 1_750_000_000.0
HOUR, DAY = 3600, 86_400
STEADY = "aaaaaaaaab" * 20  # labels that fit the rig's model
AN_HOUR = timedelta(hours=1)


class Rig:
    def __init__(self, store=None, notes=None, **rules):
        self.store = store or MemoryStore()
        self.monitor = Monitor(self.store, MonitorRules(**rules), TOPICS, self.publish, notes)
        self.now = START
        self.logs = defaultdict(list)
        self.published = []

    def publish(self, messages):
        self.published += messages

    def send(self, topic, message, at=None, partition=0):
        value = message if isinstance(message, bytes) else json.dumps(message).encode()
        log = self.logs[Partition(topic, partition)]
        log.append(Record(topic, partition, len(log), float(at or self.now), value))

    def predict(self, referral, received=None, at=None, partition=0, **fields):
        """The model says "a", with confidence 0.9. A numbered referral comes in its own second."""
        if received is None:
            received = START - DAY + (referral if isinstance(referral, int) else 0)
        message = {
            "referral_id": str(referral),
            "model_version": "v1",
            "probabilities": {"a": 0.9, "b": 0.1},
            "received_at": time_at(received).isoformat(),
        }
        self.send(TOPICS.predictions, message | fields, at, partition)

    def label(self, referral, label, at=None, partition=0, **fields):
        message = {"referral_id": str(referral), "label": label}
        self.send(TOPICS.labels, message | fields, at, partition)

    def outcomes(self, labels, first=0, **fields):
        for referral, label in enumerate(labels, first):
            self.predict(referral, **fields)
            self.label(referral, label)

    def live(self, labels, first=0, apart=600, **fields):
        """Referrals as they happen, each labelled a minute later. A space is a missing label."""
        for referral, label in enumerate(labels, first):
            self.now += apart
            self.predict(f"r{referral}", received=self.now, **fields)
            if label != " ":
                self.label(f"r{referral}", label, at=self.now + 60)
        self.now += 70
        return self.run()

    @property
    def answer(self):
        return answer_for(self.store.state(), self.now, AuditLog(), Services())

    @property
    def story(self):
        return [(event["level"], event["kind"]) for event in self.read(TOPICS.drift)]

    def deliver(self, records, **seen):
        ends_seen = PartitionEnds(
            self.now, {partition: len(log) for partition, log in self.logs.items()}, **seen
        )
        while self.monitor.step(ranges_of(records), ends_seen, self.now):
            pass

    def run(self, seconds=10, **seen):
        """Deliver everything, as after a rewind, and then let time pass."""
        self.deliver([record for log in self.logs.values() for record in log], **seen)
        self.now += seconds
        self.deliver([], **seen)
        return self.store.state().counts

    def read(self, topic):
        return [json.loads(message.value) for message in self.published if message.topic == topic]

    def drifts(self, detector):
        signals = self.read(TOPICS.drift_signals)
        return [
            s["position"] for s in signals if (s["detector"], s["level"]) == (detector, "drift")
        ]
