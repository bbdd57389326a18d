import json
import shutil

import pytest

from schemas import time_at
from schemas.ehr import EhrMapping
from streams.inference.predictor import Predictor
from streams.inference.rules import InferenceRules
from streams.kafka.topics import Record
from streams.registry.author import Author
from streams.registry.registry import Registry
from tests.streams.intake.feed import Topic, adt, complaint, observation


def answer(triage, **fields):
    message = {"referral_id": "1", "text": "chest pain since this morning"} | fields
    record = Record("referrals", 0, 0, 1000.0, json.dumps(message).encode())
    (prediction,) = triage.answer([record]).predictions
    return prediction


@pytest.fixture
def registry(tmp_path, model_folder):
    registry = Registry(tmp_path / "home")
    registry.add(model_folder, Author("x"))
    return registry


def test_a_prediction_names_its_likeliest_class_and_takes_the_records_time(registry):
    prediction = answer(Predictor(registry, InferenceRules()))
    assert prediction.predicted == max(prediction.probabilities, key=prediction.probabilities.get)
    assert prediction.received_at == prediction.revised_at == time_at(1000)


def test_a_cancellation_is_passed_on_and_not_classified(registry):
    prediction = answer(Predictor(registry, InferenceRules()), cancelled=True)
    assert (prediction.cancelled, prediction.probabilities) == (True, None)


def test_the_next_batch_follows_an_approval_a_rollback_and_a_suspension(registry, another_model):
    triage = Predictor(registry, InferenceRules())
    first, second = answer(triage).model_version, registry.add(another_model(), Author("x"))
    assert answer(triage).model_version == first
    registry.approve(second, Author("x"))
    assert answer(triage).model_version == second
    registry.roll_back(Author("x"))
    assert answer(triage).model_version == first
    registry.suspend(Author("x"))
    assert answer(triage).needs_manual_triage == "no model is live"


def test_a_damaged_live_model_sends_referrals_to_manual_triage(registry):
    (registry.folder(registry.audit_log().live) / "tokenizer.json").unlink()
    assert (
        answer(Predictor(registry, InferenceRules())).needs_manual_triage
        == "the live model cannot be loaded"
    )


def test_only_the_named_attributes_are_passed_on_and_age_is_banded(registry):
    triage = Predictor(registry, InferenceRules(subgroups=("age", "site")))
    assert answer(triage, attributes={"Age": 81, "name": "zebra"}).groups == {"age": "75+"}


@pytest.mark.parametrize("share", [0, 0.1, 1])
def test_the_stated_share_of_referrals_is_blind(registry, share):
    rules = InferenceRules(blind_share=share)
    assert sum(map(rules.is_blind, map(str, range(10_000)))) == pytest.approx(
        10_000 * share, rel=0.1
    )
    assert answer(Predictor(registry, rules)).blind == rules.is_blind("1")


def test_a_long_referral_is_marked_as_cut_and_the_short_one_beside_it_is_not(registry):
    values = [
        json.dumps({"referral_id": words, "text": "knee pain " * (words // 2)}).encode()
        for words in (2000, 10)
    ]
    records = [Record("referrals", 0, n, 1000.0, value) for n, value in enumerate(values)]
    predictions = Predictor(registry, InferenceRules()).answer(records).predictions
    assert [(bool(p.predicted), p.text_cut) for p in predictions] == [(True, True), (True, False)]


def test_a_model_that_the_engine_cannot_load_sends_referrals_to_manual_triage(
    registry, monkeypatch
):
    def fail(*_):
        raise RuntimeError("bad allocation")

    monkeypatch.setattr("classifier.serving.classifier.Engine", fail)
    prediction = answer(Predictor(registry, InferenceRules()))
    assert prediction.needs_manual_triage == "the live model cannot be loaded"


def test_a_referral_that_could_not_be_read_is_passed_on_and_not_classified(registry):
    prediction = answer(Predictor(registry, InferenceRules()), needs_manual_triage="a scan")
    assert (prediction.needs_manual_triage, prediction.probabilities) == ("a scan", None)
    assert answer(Predictor(registry, InferenceRules()), needs_manual_triage=False).predicted


@pytest.mark.parametrize(("subgroups", "predictions"), [((), 1), (("Pulse",), 2)])
def test_a_new_attribute_makes_a_new_prediction_only_if_something_reads_it(
    registry, subgroups, predictions
):
    mapping, topic = EhrMapping(hl7_attributes={"pulse": "OBX[HR]"}), Topic()
    sent = adt("A04", 0, complaint("chest pain")), adt("A08", 1, observation("HR", "150", "NM"))
    triage = Predictor(registry, InferenceRules(subgroups=subgroups, mapping=mapping))
    response = triage.answer([topic.append(each.encode(), 1000.0) for each in sent])
    assert len(response.predictions) == predictions


def test_a_folder_that_holds_another_model_serves_nothing(registry, another_model):
    folder = registry.folder(registry.audit_log().live)
    shutil.copytree(another_model(), folder, dirs_exist_ok=True)
    assert answer(Predictor(registry, InferenceRules())).needs_manual_triage
