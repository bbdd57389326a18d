from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from schemas import Prediction, Referral
from schemas.ehr import EhrMapping, read_record
from schemas.ehr.hl7.result import result_of
from schemas.ehr.mapping import Place
from schemas.ehr.suggestion import Suggestion
from tests.streams.intake.feed import ACUITY, adt, complaint, ref

ANSWER = {
    "model_version": "m1",
    "probabilities": {"urgent": 0.8, "routine": 0.2},
    "predicted": "urgent",
}


def update_in(text, **mapping):
    (referral,) = read_record(text.encode(), EhrMapping(**mapping)).referrals
    return referral.ehr_update


def result(filing=None, patient=None, referral_id="R1", **fields):
    suggestion = Suggestion.of(Prediction(referral_id=referral_id, **ANSWER | fields))
    return result_of(suggestion, filing, patient, datetime.now(UTC), "P").content.decode()


def field(text, place):
    place = Place.parse(place)
    segment = next(line for line in text.split("\r") if line.startswith(place.segment))
    return [*segment.split("|"), *[""] * 50][place.field - (place.segment == "MSH")]


def test_a_visits_number_goes_back_as_it_came_to_the_sender():
    sent = adt("A04", 0, complaint("cough"), visit="V/1^^^North&1.2.3&ISO^VN~other")
    text = result(update_in(sent).filing)
    assert field(text, "PV1-19") == "V/1^^^North&1.2.3&ISO^VN"
    assert [field(text, each) for each in ("MSH-5", "MSH-6", "OBR-2")] == ["EHR", "North", ""]


def test_a_referrals_number_is_the_placers():
    text = result(update_in(ref("I12", 0, reason="cough")).filing)
    assert (field(text, "OBR-2"), field(text, "PV1-19")) == ("R1", "")


def test_a_senders_own_delimiters_become_the_usual_ones():
    sent = (
        adt("A04", 0, complaint("cough"), visit="V%1^^^North").replace("|", "#").replace("^", "$")
    )
    assert field(result(update_in(sent.replace("%", "|")).filing), "PV1-19") == r"V\F\1^^^North"


@pytest.mark.parametrize(
    ("referral_id", "number"),
    [("2025/03/17", "2025/03/17"), ("urn:oid:1.2|77", "77^^urn:oid:1.2^URI"), ("a|b", r"a\F\b")],
)
def test_an_id_that_did_not_come_as_hl7_is_never_cut_short(referral_id, number):
    assert field(result(referral_id=referral_id), "OBR-2") == number


def test_a_patients_number_is_read_only_if_asked_and_is_the_record_number():
    sent = adt("A04", 0, complaint("cough")).replace("MRN77", "123^^^SSA^SS~MRN77^^^North^MR")
    assert "MRN77" not in update_in(sent).model_dump_json()
    update = update_in(sent, results_patient_number=True)
    assert update.patient_number == "MRN77^^^North^MR"
    assert "MRN77" not in repr(update) + update.filing.model_dump_json()


@given(st.text(min_size=1, max_size=60).filter(str.strip))
def test_no_text_can_add_a_field_or_a_segment(text):
    odd = {
        "probabilities": {text: 0.8, f"{text}2": 0.2},
        "predicted": text,
        "model_version": f"m{text}",
    }
    for own in (odd, {"probabilities": None, "needs_manual_triage": text}):
        made = result(referral_id=f"R{text}", **own)
        assert [made.count(each) for each in "|\r\n\x1c"] == [
            result().count(each) for each in "|\r\n\x1c"
        ]


def observations(text):
    return [line for line in text.split("\r") if line.startswith(("OBR", "OBX"))]


SAID = [field(result(), "OBX-5").split("^")[1], observations(result())[-1].split("|")[5]]
ECHOES = {
    "its segments": observations(result()),
    "under the acuity's code": ["OBX|1|CWE|11283-9||" + field(result(), "OBX-5") + "||||||F"],
    "with no system": [f"OBX|1|CWE|11283-9||urgent^{SAID[0]}||||||F"],
    "cut short": [f"OBX|1|CWE|11283-9||2^{SAID[0][:30]}^L||||||F"],
    "as a report shows it": [f"NTE|1||{SAID[0][:30]}: urgent", f"NTE|2||urgent - {SAID[0]}"],
    "as a comment": [f"NTE|1||{SAID[0]}", f"NTE|2||{SAID[1].upper()}"],
    "as a new complaint": [complaint(SAID[0].replace(" (", r"\.br\("))],
}


@pytest.mark.parametrize("label", [ACUITY, "OBX-5"])
@pytest.mark.parametrize("echo", ECHOES)
def test_our_result_in_the_feed_is_neither_text_nor_label(echo, label):
    intake = read_record(adt("A08", 1, *ECHOES[echo]).encode(), EhrMapping(hl7_label=label))
    assert intake.labels == []
    assert [referral.ehr_update.parts for referral in intake.referrals] == [()]


def test_a_whole_result_that_comes_back_is_left_out():
    text = result(update_in(adt("A04", 0, complaint("cough"))).filing)
    intake = read_record(text.encode(), EhrMapping(hl7_label="PV1-2"))
    assert (intake.messages, intake.faults) == ([], [])


def test_a_clinicians_words_beside_ours_stay():
    note = f"Triagewatch is wrong. {SAID[0]} Now has chest pain."
    kept = "Triagewatch is wrong.  Now has chest pain."
    assert update_in(adt("A08", 1, complaint(note))).parts[0].text == kept
    assert Referral(referral_id="R1", text=note).text == kept


def test_an_acuity_that_no_setting_reads_is_reported():
    sent = adt("A08", 1, "OBX|1|CWE|11283-9||2||||||F").encode()
    assert "hl7_label" in read_record(sent, EhrMapping()).lost[0]
    assert read_record(sent, EhrMapping(hl7_label=ACUITY)).lost == []
