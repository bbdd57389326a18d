"""The live monitor, with the notes of an outside model's referrals in the archive."""

import json
import math
from contextlib import closing
from itertools import chain

import pytest

from schemas import Referral
from schemas.events import WITHHELD
from streams.archive.archive import Archive
from streams.archive.archived_notes import FILE_NAME, ArchivedNotes
from streams.intake.history import Address
from streams.intake.revisions import Revision
from streams.kafka.topics import Partition, Record
from streams.monitoring.notes.archive_progress import PATIENCE_SECONDS, ArchiveProgress
from streams.monitoring.notes.showing import show_terms_in_state, with_terms
from streams.monitoring.state.store import encode
from tests.streams.monitoring.logs import Clinic, incidents_among
from tests.streams.monitoring.rig import START, TOPICS, Rig

SIZE = 1600


def revisions_of(referral_id, texts, at, **attributes):
    revisions = []
    for number, text in enumerate(texts):
        referral = Referral(referral_id=referral_id, text=text, attributes=attributes)
        record = Record("referrals", 0, number, at + 100 * number, b"")
        revisions.append(Revision(referral, Address.of(record), record.time))
    return revisions


class Site:
    def __init__(self, home, store=None, attributes=lambda row: {}):
        self.home, self.clinic, self.attributes = home, Clinic(SIZE), attributes
        self.rig = Rig(store, ArchivedNotes(home))

    def send(self, rows, with_notes=True, **seen):
        clinic, rig, texts = self.clinic, self.rig, self.clinic.texts
        with closing(Archive(self.home)) as cases:
            own = (revisions_of(f"r{n}", [texts[n]], START + n, **self.attributes(n)) for n in rows)
            cases.store(chain.from_iterable(own) if with_notes else [], [], START)
        for row in rows:
            named = dict(zip("1234", clinic.rows[row].tolist(), strict=True))
            rig.predict(f"r{row}", START + row, START + row, probabilities=named)
            rig.label(f"r{row}", str(clinic.labels[row] + 1), START + row)
        rig.now = max(rig.now, START + SIZE)
        return rig.run(**seen)

    def shown(self):
        state = self.rig.store.state()
        show_terms_in_state(state, ArchivedNotes(self.home))
        return state.open_incidents


@pytest.fixture
def site(tmp_path, store):
    site = Site(tmp_path, store)
    site.clinic.send_to(0, "ladder", start=600)
    return site


def test_the_word_is_shown_and_is_neither_stored_nor_published(site):
    for start in range(0, SIZE, 200):
        counts = site.send(range(start, start + 200))
    (shown,), (filed,) = site.shown(), incidents_among(site.clinic.events())
    assert (shown.terms, shown.position, counts.with_notes) == (["ladder"], filed.position, SIZE)

    store, (published,) = site.rig.store, site.rig.read(TOPICS.drift)
    assert f"that mention {WITHHELD} were" in published["summary"]
    assert published.keys().isdisjoint(["terms", "withheld"])
    assert b"ladder" not in store.memory("v1") + encode([store.state(), store.history("v1")])
    notes = ArchivedNotes(site.home)
    notes.look_up([], [])
    assert str(notes.key_of("ladder")) not in json.dumps(published)


def test_a_word_is_no_longer_shown_once_its_referrals_are_erased(site):
    site.send(range(SIZE))
    rows = (site.clinic.complaints == "ladder").nonzero()[0]
    with closing(Archive(site.home)) as cases:
        cases.erase(f"r{row}" for row in rows[4:])
    (shown,) = site.shown()
    assert (shown.terms, WITHHELD in shown.summary) == ([], True)


def test_each_archive_hashes_a_word_in_its_own_way(tmp_path):
    keys = set()
    for home in (tmp_path / "a", tmp_path / "b"):
        Archive(home).close()
        notes = ArchivedNotes(home)
        notes.look_up([], [])
        keys.add(notes.key_of("ladder"))
    assert len(keys) == 2


def test_a_note_is_read_as_it_stood_at_its_prediction(tmp_path):
    with closing(Archive(tmp_path)) as cases:
        cases.store(revisions_of("r", ["cough", "cough, fever", "admitted"], START), [], START)
    found = ArchivedNotes(tmp_path).look_up(["r", "r", "other"], [START - 5, START + 100, START])
    assert [note and note.text for note in found] == ["cough", "cough, fever", None]


def test_the_referrals_groups_are_watched_though_the_predictions_name_none(tmp_path):
    site = Site(tmp_path, attributes=lambda row: {"Age": 80 if row % 17 == 0 else 30, "name": "x"})
    site.clinic.labels[34 * 17 :: 17] = 0
    site.send(range(SIZE))
    assert [event.group for event in site.shown()] == ["age = 75+"]


def test_notes_that_stop_are_a_warning_until_they_are_back(tmp_path):
    site = Site(tmp_path)
    site.send(range(300))
    (tmp_path / FILE_NAME).rename(tmp_path / "away")
    site.send(range(300, 500), with_notes=False)
    assert [reason.cause for reason in site.rig.answer.reasons] == ["missing_notes"]
    site.send(range(500, 520))
    assert site.rig.answer.name == "yes"


def test_a_damaged_archive_stops_no_judging(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(b"damaged" * 1000)
    rig = Rig(notes=ArchivedNotes(tmp_path))
    rig.outcomes("ab")
    assert rig.run().judged == 2


def test_outcomes_wait_for_the_archive_unless_its_worker_is_down(tmp_path):
    site, progress, partition = Site(tmp_path), ArchiveProgress(), Partition("referrals", 0)
    now = START + SIZE
    progress.observe(now, {partition: 50}, {partition: 10})
    assert site.send(range(50), archived_to=progress.archived_to).judged == 0
    progress.observe(now + PATIENCE_SECONDS + 1, {partition: 50}, {partition: 10})
    assert progress.archived_to == math.inf
    progress.observe(now + 100, {partition: 50}, {partition: 50})
    assert site.rig.run(archived_to=progress.archived_to).judged == 50


def test_a_handover_closes_an_incident_that_has_a_word(tmp_path):
    site = Site(tmp_path)
    site.clinic.send_to(0, "ladder", start=600)
    site.send(range(SIZE))
    step = {"event_id": "e", "at": site.rig.now, "by": "a test", "action": "promoted"}
    site.rig.send(TOPICS.models, step | {"model_version": "v2", "replaces": "v1"})
    site.rig.deliver(site.rig.logs[Partition(TOPICS.models, 0)])
    (closing_event,) = site.rig.monitor.raised
    assert with_terms(closing_event, ArchivedNotes(tmp_path)).taken_over_by == "v2"
