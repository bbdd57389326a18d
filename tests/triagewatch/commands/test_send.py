import uuid
from pathlib import Path

import pytest

from streams.monitoring.state.redis_connection import RedisConnection
from streams.monitoring.state.redis_store import RedisStore
from tests.streams.monitoring.rig import TOPICS, Rig

EXPORT = """Referral ID,received_at,Name,Age,text,label
007,2024-03-01,not for Kafka,81,"fell, hip pain",2
008,2024-03-02,not for Kafka,,rash,
"""


@pytest.fixture
def export(triagewatch):
    Path("export.csv").write_text(EXPORT)
    return "export.csv"


def test_a_referral_takes_the_text_and_usual_attributes_and_nothing_else(triagewatch, export):
    result = triagewatch("send", "referrals", export, "--dry-run")
    first, _ = result.json
    assert (first["referral_id"], first["text"]) == ("007", "fell, hip pain")
    assert (first["received_at"], first["attributes"]) == ("2024-03-01T00:00:00Z", {"age": 81})
    assert "not for Kafka" not in result.out


def test_an_empty_label_is_not_sent_as_a_withdrawal(triagewatch, export):
    labels = triagewatch("send", "labels", export, "--dry-run").json
    assert [(label["referral_id"], label["label"]) for label in labels] == [("007", "2")]


def test_messages_pass_through_as_json_lines(triagewatch):
    Path("labels.jsonl").write_text('{"referral_id": "1", "label": null}\n\n')
    (label,) = triagewatch("send", "labels", "labels.jsonl", "--dry-run").json
    assert (label["referral_id"], label["label"]) == ("1", None)


def test_predictions_are_read_from_their_probability_columns(triagewatch):
    Path("log.csv").write_text("referral_id,p_1,p_2\na,0.2,0.8\nb,,\n")
    answered, manual = triagewatch("send", "predictions", "log.csv", "--dry-run").json
    assert (answered["predicted"], answered["probabilities"]) == ("2", {"1": 0.2, "2": 0.8})
    assert manual["needs_manual_triage"]


def test_files_without_ids_do_not_amend_each_other(triagewatch):
    Path("a.csv").write_text("text,label\ncough,1\n")
    Path("b.csv").write_text("text,label\nrash,1\n")
    referrals = triagewatch("send", "referrals", "a.csv", "b.csv", "--dry-run").json
    (label,) = triagewatch("send", "labels", "b.csv", "--dry-run").json
    assert referrals[0]["referral_id"] != referrals[1]["referral_id"] == label["referral_id"]


def test_one_bad_row_stops_every_row(triagewatch):
    Path("labels.csv").write_text(f"referral_id,label\n1,2\n2,{'zebra ' * 20}\n")
    status, out, err = triagewatch("send", "labels", "labels.csv", "--dry-run")
    assert (status, out) == (2, "")
    assert "row 3: label" in err
    assert "zebra" not in err


def test_classes_that_look_alike_stay_distinct_from_a_file_to_redis(triagewatch, redis_url):
    classes = ["0101", "101", "NA", "None", "cardiology"]
    header = "referral_id,label," + ",".join(f"p_{name}" for name in classes)
    rows = [f"{number},{name},0.1,0.6,0.1,0.1,0.1" for number, name in enumerate(classes)]
    Path("log.csv").write_text("\n".join([header, *rows]))
    rig = Rig(RedisStore(RedisConnection(redis_url, uuid.uuid4().hex)))
    for kind in ("predictions", "labels"):
        messages = triagewatch("send", kind, "log.csv", "--dry-run").json
        for message in messages:
            rig.send(getattr(TOPICS, kind), message)
    assert [label["label"] for label in messages] == classes
    counts = rig.run()
    assert (counts.judged, counts.errors, counts.unknown_labels) == (5, 4, 0)
    (version,) = rig.store.state().versions.by_name.values()
    assert list(version.classes) == classes
