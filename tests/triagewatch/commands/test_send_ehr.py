import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.schemas.ehr.fhir.test_referrals import OTHERS, REQUEST, TASK, bundle
from tests.schemas.ehr.hl7.test_referrals import ACUITY, PATIENT, message

HL7 = "".join(
    message(f"RF1||||||{n}", PATIENT, f"OBX|1|NM|11283-9||{n}", f"ZRF|z{n}|knee", "NTE|1||café")
    for n in (1, 2)
)
FHIR = json.dumps(bundle(REQUEST, TASK, *OTHERS), indent=2).replace("Monday", "Noël")


@pytest.fixture
def send(triagewatch):
    def dry_run(files, *options, kind="referrals"):
        for name, content in files.items():
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return triagewatch("send", kind, *files, "--dry-run", *options)

    return dry_run


def fields(result, *names):
    assert result.status == 0, result.err
    return [tuple(map(each.get, names)) for each in result.json]


def test_every_message_of_every_file_is_sent_without_its_patient(send):
    result = send({"a.hl7": HL7, "b.json": FHIR})
    assert fields(result, "referral_id", "text") == [
        ("App/North/1", "café"),
        ("App/North/2", "café"),
        ("urn:north|123", "Cardiology\nChest pain\nSince Noël"),
    ]
    assert not any(private in result.out for private in ("SURNAME", "MRN77", "AUTHOR"))


@pytest.mark.parametrize("content", [HL7, FHIR], ids=["hl7", "fhir"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encoding_compression_and_name_change_nothing(send, content, encoding, pack):
    plain = send({"plain.txt": content})
    assert plain.json
    renamed = plain._replace(err=plain.err.replace("plain.txt", "export"))
    assert send({"export": pack(content.encode(encoding))}) == renamed


@pytest.mark.parametrize("content", [HL7, FHIR], ids=["hl7", "fhir"])
def test_standard_input_is_read_like_a_file(send, content):
    command = [sys.executable, "-m", "triagewatch", "send", "referrals", "-", "--dry-run"]
    piped = subprocess.run(command, input=content.encode(), capture_output=True, check=True)
    assert piped.stdout.decode() == send({"file": content}).out


def test_the_encoding_option_is_for_messages_that_declare_none(send):
    plain = message("RF1||||||1", "NTE|1||duszność")
    declared = message("RF1||||||2", "NTE|1||duszność").replace("|2.5", "|2.5||||||8859/2")
    files = {
        "a.hl7": plain.encode("cp852") + declared.encode("iso8859-2"),
        "b.csv": "referral_id,text\n3,duszność\n".encode("cp852"),
        "c.jsonl": '{"referral_id": "4", "text": "duszność"}'.encode("cp852"),
    }
    assert fields(send(files, "--encoding", "cp852"), "text") == [("duszność",)] * 4


@pytest.mark.parametrize(
    "command", ["train", "predict", "evaluate", "sweep", "monitor", "replay", "send"]
)
def test_every_command_that_reads_a_file_checks_the_encodings_name(triagewatch, command):
    result = triagewatch(command, "--encoding", "klingon")
    assert result.status == 2
    assert "cp1250" in result.err


def test_references_reach_across_the_files_of_a_bulk_export(send):
    files = {"ServiceRequest.ndjson": json.dumps(REQUEST), "Patient.ndjson": json.dumps(OTHERS[0])}
    assert fields(send(files), "attributes") == [({"age": 74, "sex": "F"},)]


@pytest.mark.parametrize(
    ("content", "place", "labels"),
    [
        (HL7, ACUITY, [("App/North/1", "1"), ("App/North/2", "2")]),
        (FHIR, "Task.businessStatus", [("urn:north|123", "2")]),
    ],
    ids=["hl7", "fhir"],
)
def test_labels_are_sent_alone_and_only_from_a_named_place(send, content, place, labels):
    result = send({"file": content}, "--label", place, kind="labels")
    assert fields(result, "referral_id", "label") == labels
    unnamed = send({"file": content}, kind="labels")
    assert (bool(unnamed.status), unnamed.out) == (True, "")
    assert "--label" in unnamed.err


@pytest.mark.parametrize(
    ("content", "options", "id_", "text", "label"),
    [
        (HL7, ("ZRF-1", "ZRF-2", ACUITY), "App/North/z1", "knee", "1"),
        (FHIR, ("id", "note", "Task.businessStatus"), "ServiceRequest/r1", "Since Noël", "2"),
    ],
    ids=["hl7", "fhir"],
)
def test_options_name_the_fields(send, content, options, id_, text, label):
    result = send(
        {"file": content}, *map("--{}={}".format, ("id", "text", "label"), options, strict=False)
    )
    first_two = fields(result, "referral_id", "text", "label")[:2]
    assert first_two == [(id_, text, None), (id_, None, label)]


def test_the_referrers_priority_is_refused_as_a_label(send):
    result = send({"a.hl7": HL7}, "--label", "RF1-2")
    assert (bool(result.status), result.out) == (True, "")
    assert "asked for" in result.err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HL7 + message("RF1|P", "NTE|1||zebra"), "bad: message 3: RF1-6"),
        (json.dumps(REQUEST) + '\n{"resourceType": "zebra', "bad: Invalid JSON: line 2"),
    ],
    ids=["hl7", "fhir"],
)
def test_one_bad_message_means_that_nothing_is_sent(send, content, cause):
    result = send({"good": HL7, "bad": content})
    assert (bool(result.status), result.out) == (True, "")
    assert cause in result.err
    assert "zebra" not in result.err
