"""A change that touches the notes with one word."""

import numpy as np
import pytest

from schemas.events import WITHHELD
from streams.monitoring.offline import log_monitor
from tests.streams.monitoring.logs import COMPLAINTS, Clinic, events_of, incidents_among


@pytest.fixture
def clinic():
    return Clinic(8000)


def story(clinic):
    return [(event.level, event.terms) for event in incidents_among(clinic.events())]


def test_a_steady_clinic_raises_nothing(clinic):
    assert clinic.events() == []


def test_it_is_found_sooner_with_the_notes_and_is_named_with_true_counts(clinic):
    clinic.send_to(0, "ladder", start=2000)
    (event,) = incidents_among(clinic.events())
    without = incidents_among(events_of(clinic.rows, clinic.labels))
    assert 2000 < event.position < min([2700] + [each.position for each in without])
    own = np.flatnonzero(clinic.complaints[: event.position] == "ladder")
    own = own[own + 1 >= event.onset.position]
    counts = f"{(clinic.labels[own] == 0).sum()} of {len(own)}"
    assert f"{counts} referrals that mention 'ladder' were marked 1; the model" in event.summary
    assert (event.kind, event.terms, event.figures.outcomes) == ("real", ["ladder"], len(own))


def test_an_alarm_of_another_detector_names_the_word_too(clinic):
    clinic.complaints[clinic.chance.random(8000) < 0.3] = "ladder"
    clinic.send_to(0, "ladder", start=2000)
    event, *_ = incidents_among(clinic.events(alarm_detectors=("rddm",)))
    assert (event.detector, event.terms) == ("rddm", ["ladder"])


def test_a_change_for_everyone_names_no_word(clinic):
    clinic.labels[2000:] = (clinic.labels - (clinic.chance.random(8000) < 0.4)).clip(0)[2000:]
    (event,) = incidents_among(clinic.events())
    assert (event.terms, event.summary.endswith("No word stands out.")) == ([], True)


def test_a_word_that_four_referrals_share_is_never_shown(clinic):
    surest = 2000 + clinic.rows[2000:2200, 0].argsort()[:4]
    clinic.complaints[surest], clinic.labels[surest] = "smithson", 0
    assert "smithson" not in str([event.model_dump() for event in clinic.events()])


def test_a_word_that_the_model_has_always_got_a_little_wrong_raises_nothing(clinic):
    misread = (clinic.complaints == COMPLAINTS[0]) & (clinic.chance.random(8000) < 0.15)
    clinic.labels[misread] = 0
    assert story(clinic) == []


def test_it_resolves_only_once_those_referrals_fit_again(clinic):
    clinic.send_to(0, "ladder", start=2000, end=5000)
    opened, resolved = incidents_among(clinic.events())
    assert (resolved.level, resolved.incident_id) == ("resolved", opened.incident_id)
    assert 5000 < resolved.position < 7000


def test_a_second_pathway_is_a_second_incident(clinic):
    clinic.send_to(0, "ladder", start=2000)
    clinic.send_to(0, COMPLAINTS[3], start=5000)
    assert story(clinic) == [("drift", ["ladder"]), ("drift", [COMPLAINTS[3]])]


def test_another_word_of_the_same_pathway_is_the_same_incident(clinic):
    clinic.send_to(0, "ladder", start=2000)
    clinic.send_to(0, COMPLAINTS[3], start=2000)
    steps = story(clinic)
    assert [level for level, _ in steps].count("drift") == 1
    assert set(steps[-1][1]) == {"ladder", COMPLAINTS[3]}


def test_another_change_for_the_same_referrals_is_a_second_incident(clinic):
    clinic.send_to(0, COMPLAINTS[3], start=2000)
    clinic.send_to(1, COMPLAINTS[3], start=4000)
    assert story(clinic) == [("drift", [COMPLAINTS[3]])] * 2


def test_batches_change_nothing(clinic, monkeypatch):
    clinic.send_to(0, "ladder", start=1500, end=4500)
    clinic.labels[6000:] = (clinic.labels + (clinic.chance.random(8000) < 0.4)).clip(0, 3)[6000:]

    def told():
        return [(e.event_id, e.position, e.summary) for e in clinic.events()]

    whole = told()
    monkeypatch.setattr(log_monitor, "TURNS_AT_ONCE", 97)
    assert (told(), len(whole) >= 3) == (whole, True)


def test_a_case_mix_warning_says_which_notes_came_and_went(clinic):
    surge = (np.arange(8000) >= 4000) & (clinic.chance.random(8000) < 0.3)
    clinic.complaints[clinic.chance.random(8000) < 0.1 * (np.arange(8000) < 4000)] = "sunburn"
    clinic.complaints[surge], clinic.rows[surge] = "Wheezes", [0.97, 0.01, 0.01, 0.01]
    clinic.labels[:] = -1
    (warning,) = [event for event in clinic.events() if event.kind == "virtual"]
    assert warning.summary.endswith("More notes mention 'wheezes'. Fewer notes mention 'sunburn'.")
    assert WITHHELD not in warning.summary


def test_a_template_that_has_the_word_resolves_nothing(clinic):
    clinic.send_to(0, "ladder", start=2000)
    texts = [text + " Ladder y/n" * (row >= 4000) for row, text in enumerate(clinic.texts)]
    events = incidents_among(events_of(clinic.rows, clinic.labels, texts))
    assert [event.level for event in events] == ["drift"]


def test_one_note_under_many_ids_names_none_of_its_words(clinic):
    texts = clinic.texts
    texts[3000:3008] = ["Mr Smithson has had a cough for nine days now"] * 8
    clinic.rows[3000:3008], clinic.labels[3000:3008] = [0.05, 0.05, 0.1, 0.8], 0
    assert not any(event.terms for event in events_of(clinic.rows, clinic.labels, texts))
