import json

import pytest

from schemas import InputError, Label, Prediction, Referral
from schemas.limits import MAX_TEXT_LENGTH

MARKER = "zebra-marker"


def test_unknown_fields_are_ignored_and_a_numeric_id_is_text():
    referral = Referral.decode('{"referral_id": 7, "text": "cough", "ward": {"bed": 3}}')
    assert (referral.referral_id, referral.text) == ("7", "cough")


def test_a_cancellation_needs_no_text():
    assert Referral.decode('{"referral_id": "7", "cancelled": true}').cancelled


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        (Referral, {"note": MARKER}, "text: Field required"),
        (Referral, {"text": [MARKER]}, "text"),
        (Referral, {"text": MARKER * 20_000}, "text"),
        (Referral, {"text": "", "received_at": MARKER}, "received_at"),
        (Referral, {"text": "", "received_at": "0024-01-01T00:00:00Z"}, "year"),
        (Referral, {"text": "", "received_at": "1900-01-01T00:00:00+01:00"}, "year"),
        (Referral, {"text": "", "received_at": "20250303"}, "write it as in"),
        (Referral, {"text": "", "attributes": {MARKER: {"nested": MARKER}}}, "attributes"),
        (Referral, {"text": "", "schema_version": 2}, "schema_version.*upgrade"),
        (Referral, {"schema_version": 2, "text": {"renamed": MARKER}}, "^schema_version.*upgrade"),
        (Referral, {"text": "", "received_at": 20250303}, "write it as in"),
        (Referral, {"text": "", "received_at": 202503031430}, "write it as in"),
        (Referral, {"text": "", "received_at": "-20250303"}, "write it as in"),
        (Referral, {"text": "", "attributes": {MARKER * 22: 1}}, "name is longer than 256"),
        (Referral, {"text": "", "scan": MARKER * 340_000}, "larger than 4,000,000 bytes"),
        (Referral, {"text": "", "referral_id": float("nan")}, "not ids"),
        (Label, {"label": "1", "referral_id": float("-inf")}, "not ids"),
        (Label, {"label": float("nan")}, "not labels"),
        (Label, {"label": MARKER * 10}, "label"),
        (Label, {"label": " "}, "null to withdraw"),
        (Label, {"priority": MARKER}, "label: Field required"),
        (Prediction, {"probabilities": {MARKER: 2, "b": 0}, "model_version": "v"}, "probabilities"),
        (Prediction, {"probabilities": {"a": 1, "b": 0}}, "model_version"),
        (Prediction, {}, "needs_manual_triage"),
    ],
    ids=range(24),
)
def test_a_refusal_names_its_cause_and_quotes_nothing(kind, fields, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        kind.decode(json.dumps({"referral_id": "1", **fields}))
    assert MARKER not in str(refusal.value)


@pytest.mark.parametrize("time", [1_741_012_200, 1_741_012_200.0, 1_741_012_200_000])
def test_a_number_is_unix_seconds_or_milliseconds(time):
    label = Label.decode(json.dumps({"referral_id": "1", "label": "a", "labelled_at": time}))
    assert label.labelled_at.isoformat() == "2025-03-03T14:30:00+00:00"


def test_the_longest_text_fits_in_a_record_with_every_character_escaped():
    text = "\U0001f915" * MAX_TEXT_LENGTH
    assert Referral.decode(json.dumps({"referral_id": "1", "text": text})).text == text


def test_rounded_probabilities_are_accepted():
    rounded = {"a": 0.33, "b": 0.33, "c": 0.33}
    assert Prediction(referral_id="1", model_version="v", probabilities=rounded).probabilities


def test_patient_text_does_not_print():
    referral = Referral(referral_id="1", text=MARKER, attributes={"complaint": MARKER})
    assert MARKER not in f"{referral} {referral!r} {Label(referral_id='1', label=MARKER)!r}"
