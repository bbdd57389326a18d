"""What follows a visit when its number, or its patient's, changes."""

import pytest

from schemas.ehr import EhrMapping, read_record
from streams.inference.predictor import Predictor
from streams.inference.rules import InferenceRules
from streams.intake.relay import Relay
from streams.registry.registry import Registry
from tests.streams.intake.feed import Topic, adt, at
from tests.streams.intake.test_revisions import MERGE, NOW, PAIN, RASH, revisions, shown


def arriving(minute, *segments, **fields):
    return adt("A04", minute, *segments, visit="V1" + "|" * 25 + at(minute), **fields)


def predictions(tmp_path, rules, messages):
    topic, predictor = Topic(), Predictor(Registry(tmp_path), rules)
    records = [topic.append(each, NOW + n) for n, each in enumerate(messages)]
    return [each for record in records for each in predictor.answer([record]).predictions]


def test_a_patient_who_is_registered_on_arrival_takes_nothing_from_the_one_before():
    assert revisions(arriving(0, PAIN), arriving(120))[-1].text == ""


@pytest.mark.parametrize("minute", [10, 120])
def test_a_new_patient_under_a_freed_number_leaves_the_renumbered_visit_alone(minute):
    sent = [
        arriving(0, PAIN),
        adt("A50", 1, MERGE, visit="V2"),
        arriving(minute, RASH, born="2000"),
    ]
    found = revisions(*sent, adt("A08", 200, "NTE|1||worse", visit="V2"))
    last = {each.referral_id[-2:]: shown(each) for each in found}
    assert last == {"V1": "rash", "V2": "chest pain\nworse"}


@pytest.mark.parametrize("is_blind", [True, False])
def test_a_visit_stays_blind_or_not_under_its_new_number(is_blind, tmp_path):
    rules = InferenceRules(blind_share=0.5)
    old, new = (
        next(f"V{n}" for n in range(99) if rules.is_blind(f"EHR/North/V{n}") == wanted)
        for wanted in (is_blind, not is_blind)
    )
    sent = [
        adt("A04", 0, PAIN, visit=old),
        adt("A50", 1, f"MRG|||||{old}", visit=new),
        adt("A08", 2, RASH, visit=new),
    ]
    made = predictions(tmp_path, rules, [each.encode() for each in sent])
    assert [each.blind for each in made if not each.cancelled] == [is_blind] * 3


@pytest.mark.parametrize(("asked", "records"), [(True, [(0, 0), (0, 1)]), (False, [None])])
def test_a_corrected_patient_number_is_news_if_results_carry_it(asked, records, tmp_path):
    mapping, relay, published = EhrMapping(results_patient_number=asked), Relay({}, True), []
    corrected = (adt("A08", minute).replace("MRN77", "MRN88") for minute in (2, 3))
    for sent in (adt("A04", 0, PAIN), adt("A08", 1), *corrected):
        relay.remember(chosen := relay.choose(read_record(sent.encode(), mapping).messages, NOW))
        published += [each.encode() for each in chosen.messages]
    made = predictions(tmp_path, InferenceRules(mapping=mapping), published)
    assert [each.filing.patient_number_at for each in made] == records
