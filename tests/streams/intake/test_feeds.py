"""Generated feeds, through every way in, to the monitor and the archive."""

import random
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st

from schemas import Label, Prediction, time_at
from schemas.ehr import EhrMapping, read_record
from streams.archive.archive import Archive
from streams.intake.history import Address
from streams.intake.relay import Relay
from streams.intake.revisions import RevisionReader
from streams.kafka.topics import Record
from tests.streams.intake.feed import (
    ACUITY,
    OPENED,
    Source,
    Topic,
    acuity,
    adt,
    complaint,
    observation,
)
from tests.streams.monitoring.rig import TOPICS, Rig

MAPPING = EhrMapping(hl7_label=ACUITY, hl7_attributes={"pulse": "OBX[8867-4]"})
PARTITIONS = 3
STEPS = (
    "complaint",
    "remark",
    "pulse",
    "acuity",
    "correction",
    "snapshot",
    "transfer",
    "ward",
    "undo",
)
UNRELATED = [
    adt("A40", 1, "MRG|OLD", visit=""),
    adt("A08", 2, complaint("ward note"), acuity("a"), visit="W1", patient_class="I"),
    adt("A04", 3, complaint("training"), visit="V0").replace("|P|", "|T|"),
    adt("A04", 4, complaint("no number"), visit=""),
    "MSH|^~\\&|LAB|North|||20250615||ORM^O01|L1|P|2.5\rORC|NW|1\r",
]


@dataclass
class Visit:
    """What its sender holds, and has sent."""

    number: str
    complaint: str = ""
    remarks: list = field(default_factory=list)
    pulse: str | None = None
    acuities: list = field(default_factory=list)
    triaged_on: str = ""
    is_admitted: bool = False
    sent: list = field(default_factory=list)

    def take(self, step, minute, chance):
        event, segments, patient_class = "A08" if self.sent else "A04", [], "E"
        if step == "complaint":
            self.complaint = f"{chance.choice('ab')} {minute}"
            segments = [complaint(self.complaint)]
            if not (self.acuities and self.triaged_on):
                self.triaged_on = self.complaint
        elif step == "remark" and self.complaint:
            self.remarks.append(f"remark {minute}")
            segments = [f"NTE|1||{self.remarks[-1]}"]
        elif step == "pulse":
            self.pulse = str(60 + minute)
            segments = [observation("8867-4", self.pulse, "NM")]
        elif step == "acuity":
            self.acuities.append((chance.choice("ab"), minute))
            segments = [acuity(label, minute=at) for label, at in reversed(self.acuities)]
        elif step == "correction" and self.acuities:
            self.acuities[0] = (chance.choice("ab"), self.acuities[0][1])
            segments = [acuity(self.acuities[0][0], minute=self.acuities[0][1], status="C")]
        elif step == "snapshot":
            segments = [complaint(self.complaint), "IN1|1|X"]
        elif step == "transfer" and self.sent:
            event = chance.choice(["A02", "A03", "A13"])
        elif step == "ward" and self.sent:
            event, segments, patient_class = chance.choice(["A01", "A08"]), [complaint("x")], "I"
            self.is_admitted |= event == "A01"
        elif step == "undo" and self.is_admitted:
            event, self.is_admitted = "A11", False
        self.sent.append(
            adt(event, minute, *segments, visit=self.number, patient_class=patient_class)
        )


class Site:
    """Its workers and its listener start again at random."""

    def __init__(self, way_in, chance):
        self.way_in, self.chance, self.topic = way_in, chance, Topic(PARTITIONS)
        self.now = OPENED.timestamp() + 3600
        self.relay, self.workers, self.read_to = Relay({}, is_live=True), {}, [0] * PARTITIONS
        self.revisions, self.labels = [], []

    def receive(self, message):
        self.now += self.chance.choice([0, 0, 0.001, 1])
        values = [message.encode()] if self.way_in == "raw" else self.listen(message)
        for value in values:
            self.topic.append(value, self.now, self.chance.randrange(PARTITIONS))

    def listen(self, message):
        if self.chance.random() < 0.2:
            self.relay = Relay({}, is_live=True)
        intake = read_record(message.encode(), MAPPING)
        relayed = self.relay.choose(intake.messages, self.now)
        self.relay.remember(relayed)
        assert relayed.messages or relayed.left_out or intake.passed_over or intake.faults
        self.labels += [(each, self.now) for each in relayed.messages if type(each) is Label]
        return [each.encode() for each in relayed.messages if type(each) is not Label]

    def work(self, partition, most):
        if partition % 2 not in self.workers or self.chance.random() < 0.2:
            self.workers[partition % 2] = RevisionReader(MAPPING, Source(self.topic))
        batch = self.topic.partitions[partition][self.read_to[partition] :][:most]
        self.read_to[partition] += len(batch)
        read = self.workers[partition % 2].read(batch)
        self.revisions += read.revisions
        unused = set(map(Address.of, batch)) - {each.address for each in self.revisions}
        assert len(unused) <= len(read.left_out) + len(read.dead_letters)
        self.labels += read.labels


def run(feeds, way_in, is_shuffled, chance):
    visits, site, messages = [], Site(way_in, chance), []
    for number, steps in enumerate(feeds):
        visits.append(visit := Visit(f"V{number}"))
        for minute, step in enumerate(steps):
            visit.take(step, minute, chance)
        messages += [(minute, each) for minute, each in enumerate(visit.sent)]
    messages += [
        (at + chance.uniform(0, 20), each) for at, each in messages if chance.random() < 0.3
    ]
    messages += [(chance.uniform(0, 12), each) for each in UNRELATED]
    for _, message in sorted(
        messages, key=lambda each: each[0] + is_shuffled * chance.uniform(0, 9)
    ):
        site.receive(message)
        if chance.random() < 0.3:
            site.work(chance.randrange(PARTITIONS), chance.randint(1, 4))
    for partition in chance.sample(range(PARTITIONS), PARTITIONS):
        site.work(partition, None)
    return {f"EHR/North/{visit.number}": visit for visit in visits}, site


FEEDS = st.lists(st.lists(st.sampled_from(STEPS), min_size=1, max_size=12), min_size=1, max_size=3)
WAYS_IN, CHANCES = st.sampled_from(["raw", "listen"]), st.builds(random.Random, st.integers())


@settings(max_examples=150)
@given(FEEDS, WAYS_IN, st.booleans(), CHANCES)
def test_no_order_resend_restart_or_unrelated_event_changes_what_is_finally_triaged(
    feeds, way_in, is_shuffled, chance
):
    visits, site = run(feeds, way_in, is_shuffled, chance)
    last = {each.referral.referral_id: each.referral for each in site.revisions}
    assert last.keys() == visits.keys()
    for referral_id, visit in visits.items():
        referral = last[referral_id]
        assert referral.text == "\n".join([visit.complaint, *visit.remarks])
        assert (referral.attributes.get("pulse"), referral.needs_manual_triage) == (
            visit.pulse,
            None,
        )


@settings(max_examples=100)
@given(FEEDS, WAYS_IN, CHANCES)
def test_the_monitor_and_the_archive_pair_the_first_acuity_with_the_note_as_triaged(
    feeds, way_in, chance
):
    visits, site = run(feeds, way_in, False, chance)
    expected = {
        referral_id: (visit.triaged_on, visit.acuities[0][0])
        for referral_id, visit in visits.items()
        if visit.acuities and visit.triaged_on
    }
    labels = [(each, Record("", 0, n, at, b"")) for n, (each, at) in enumerate(site.labels)]
    with TemporaryDirectory() as home, closing(Archive(Path(home))) as archive:
        archive.store(site.revisions, labels, site.now)
        cases = {each.referral_id: each.case for each in archive.cases_since(0)}
    assert {id_: (c.note.text.split("\n")[0], c.label) for id_, c in cases.items()} == expected

    rig = Rig(label_wait=timedelta(seconds=5))
    rig.now = site.now + 1
    for revision in site.revisions:
        rig.send(TOPICS.predictions, predicted_by_first_letter(revision).encode())
    for label, at in site.labels:
        rig.send(TOPICS.labels, label.encode(), at)
    counts = rig.run(seconds=60)
    errors = sum(text[0] != label for text, label in expected.values())
    assert (counts.judged, counts.errors) == (len(expected), errors)
    assert counts.manual_triage == sum(not visit.complaint for visit in visits.values())


def predicted_by_first_letter(revision):
    referral = revision.referral
    is_read = referral.text and not referral.needs_manual_triage
    share = 0.9 if is_read and referral.text.startswith("a") else 0.1
    return Prediction(
        referral_id=referral.referral_id,
        model_version="v1",
        probabilities={"a": share, "b": 1 - share} if is_read else None,
        needs_manual_triage=None if is_read else "no text",
        received_at=referral.received_at,
        revised_at=time_at(revision.revised_at),
        written_at=time_at(revision.written_at),
        referral_offset=revision.address.offset,
    )
