"""What any release has stored opens, whole, in this one."""

import json
import re
import shutil
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import pytest

import schemas
from classifier.cases import Note
from classifier.serving.classifier import Classifier
from schemas import InputError
from schemas.ehr import EhrMapping
from streams.alerts.memory import AlertMemory, memory_file
from streams.archive.archive import Archive
from streams.intake.revisions import RevisionReader
from streams.kafka.offsets import OffsetCopy
from streams.kafka.topics import Record
from streams.monitoring.state.redis_connection import RedisConnection
from streams.monitoring.state.redis_store import RedisStore
from tests.stored.sample import go_on, load_redis, read_home

SAMPLES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))


@pytest.fixture(params=SAMPLES, ids=lambda folder: folder.name)
def sample(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "sample")


def contents(file):
    return json.loads(file.read_text())


def test_the_first_releases_sample_is_here():
    assert SAMPLES[0].name == "0.1"


def test_models_audit_log_job_and_archive_open(sample):
    (facts, answers), expected = read_home(sample / "home"), contents(sample / "expected.json")
    assert facts == expected["home"]
    for version, probabilities in expected["answers"].items():
        assert answers[version] == pytest.approx(probabilities, abs=0.01)


def test_the_monitor_goes_on_from_its_state(sample, redis_url):
    link = RedisConnection(redis_url, uuid.uuid4().hex)
    load_redis(link.client, contents(sample / "redis.json"), link.prefix)
    found, expected = go_on(RedisStore(link)), contents(sample / "expected.json")["redis"]
    found["counts"] = {name: found["counts"].get(name) for name in expected["counts"]}  # or newer
    assert found == expected


def test_messages_are_read_with_every_field(sample):
    for kind, fields in contents(sample / "messages.json").items():
        message = getattr(schemas, kind).decode(json.dumps(fields))
        assert message.model_dump(mode="json", exclude_unset=True) == fields


@pytest.mark.parametrize(
    "files",
    ["models/*/manifest.json", "audit.jsonl", "retraining.json", "records/*", "cases.sqlite"],
)
def test_a_newer_format_is_refused_with_the_remedy(sample, files):
    for file in (sample / "home").glob(files):
        if file.suffix == ".sqlite":
            with closing(sqlite3.connect(file)) as archive:
                archive.execute("PRAGMA user_version = 99")
        else:
            newer = re.sub(
                r'("(schema_version|format|format_version)": ?)\d+', r"\g<1>99", file.read_text()
            )
            file.write_text(newer)
    with pytest.raises(InputError, match="upgrade"):
        read_home(sample / "home")


def test_a_model_of_format_2_answers_and_refuses_as_it_did():
    """A child of one of the first release's models, trained on 300 synthetic cases."""
    folder = Path(__file__).parent / "model-2"
    expected = contents(folder / "answers.json")
    answers = Classifier.load(folder / "model", 1).predict(list(map(Note, expected["texts"])))
    assert answers.refusals == expected["refusals"]
    assert answers.probabilities[0] == pytest.approx(expected["first_probabilities"], abs=0.01)


def test_an_archive_of_the_second_format_keeps_a_visits_corrected_first_acuity(tmp_path):
    home = shutil.copytree(Path(__file__).parent / "archive-2", tmp_path / "home")
    with closing(Archive(home)) as archive:
        cases = [(each.case.note.text, each.case.label) for each in archive.cases_since(0)]
    assert cases == [("chest pain", "routine")]


def test_stored_updates_add_up_to_the_same_referrals():
    lines = (Path(__file__).parent / "archive-2" / "referrals.jsonl").read_bytes().splitlines()
    records = [Record("referrals", 0, offset, 2e9, line) for offset, line in enumerate(lines)]
    revisions = RevisionReader(EhrMapping()).read(records).revisions
    assert [each.referral.text for each in revisions] == ["", "chest pain", "chest pain\nworse"]


def test_offsets_and_alerts_open():
    home = Path(__file__).parent / "going-live"
    copy = OffsetCopy(home, "inference", {"referrals": "203f7c4f-4ab7-4144-8897-10db2c1ea4b3"})
    assert {each.number: offset for each, offset in copy.read().items()} == {1: 13, 2: 9, 3: 19}
    assert AlertMemory.read(memory_file(home)).model_dump(mode="json") == contents(
        memory_file(home)
    )
