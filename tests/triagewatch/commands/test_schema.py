import json
import re
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator, ValidationError

from streams.monitoring.drift.sample_incident import SampleIncident


def test_the_schemas_take_what_we_take_and_publish(triagewatch):
    schemas = json.loads(triagewatch("schema").out)
    for schema in schemas.values():
        Draft202012Validator.check_schema(schema)
    Draft202012Validator(schemas["triage.drift"]).validate(
        json.loads(SampleIncident().event("drift").encode())
    )
    labels = Draft202012Validator(triagewatch("schema", "labels", "--json").json[0])
    for label in ("3", 3, None):
        labels.validate({"referral_id": 7, "label": label, "ward": "A"})
    with pytest.raises(ValidationError):
        labels.validate({"referral_id": "a"})


def test_the_asyncapi_document_has_every_topic_and_no_loose_reference(triagewatch, monkeypatch):
    monkeypatch.setenv("TRIAGEWATCH_PREFIX", "north")
    text = triagewatch("schema", "--asyncapi").out
    document = json.loads(text)
    assert document["channels"].keys() == json.loads(triagewatch("schema").out).keys()
    assert document["operations"]["inference.receive.north.referrals"]["action"] == "receive"
    assert document["operations"]["inference.send.north.labels"]["action"] == "send"
    for reference in re.findall(r'"\$ref": "#/(.*?)"', text):
        target = document
        for step in reference.split("/"):
            target = target[step]
        assert target


def test_help_knows_the_topics_without_loading_their_messages():
    probe = "import sys, triagewatch.cli; sys.exit('schemas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0
