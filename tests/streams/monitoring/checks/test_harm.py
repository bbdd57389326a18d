"""A model that stays calibrated, and serves patients worse."""

import numpy as np
import pytest

from streams.monitoring.drift.model import Approved
from tests.streams.monitoring.logs import CHANGE, Clinic, events_of, rare_outcome
from tests.streams.monitoring.rig import TOPICS, Rig


def blunted(start, end=None):
    """For a time it knows little, and says so."""
    clinic = Clinic(6000)
    vague = clinic.chance.dirichlet([4, 6, 8, 12], 6000)
    clinic.rows[start:end] = vague[start:end]
    return clinic.rows, clinic.chance.multinomial(1, clinic.rows).argmax(axis=1)


def test_it_is_a_warning_and_no_incident_until_it_is_over():
    events = [event for event in events_of(*blunted(2000, 4000)) if event.kind != "virtual"]
    by_level = {
        level: {e.detector: e.position for e in events if e.level == level}
        for level in ("warning", "resolved")
    }
    assert {event.kind for event in events} == {"degraded"}
    assert {"under_triage", "urgent_missed", "discrimination"} == set(by_level["warning"])
    assert 2000 < min(by_level["warning"].values()) < 2400
    assert by_level["resolved"].keys() == by_level["warning"].keys()
    assert min(by_level["resolved"].values()) > 4000


def test_a_model_that_is_worse_from_its_first_day_is_held_to_its_approval():
    rows, labels = blunted(0)
    assert events_of(rows, labels) == []
    first, *_ = events_of(rows, labels, model={"approved": Approved(400, 70, 50, 15)})
    assert (first.kind, first.position < 400) == ("degraded", True)


def test_a_stuck_score_is_reported_with_no_labels():
    rows, labels = rare_outcome(0, size=4000, stuck_at=0.03)
    rows[CHANGE:] += np.random.default_rng(0).normal(0, 1e-4, (1000, 1)) * [1, -1]
    events = events_of(rows, np.full_like(labels, -1))
    (stuck,) = [event for event in events if event.kind == "degraded"]
    assert stuck.detector == "stuck_score"


@pytest.mark.parametrize("whose", ["site", "model"])
def test_a_proven_breach_of_a_limit_is_an_incident_until_it_is_over(whose):
    limit = {"max_under_triage": 0.3}
    events = events_of(*blunted(2000, 4000), **(limit if whose == "site" else {"model": limit}))
    opened, resolved = [event for event in events if event.detector == "max_under_triage"]
    assert (opened.level, opened.kind, resolved.level) == ("drift", "degraded", "resolved")
    assert 2000 < opened.position < 2300 < 4000 < resolved.position
    assert opened.summary.endswith("were under-triaged; the limit is 30%.")


def test_the_limit_is_about_the_level_that_was_shown():
    clinic = Clinic(3000)
    cautious = (clinic.rows.cumsum(axis=1) > 0.05).argmax(axis=1)
    assert events_of(clinic.rows, clinic.labels, suggested=cautious, max_under_triage=0.05) == []
    (breach,) = events_of(clinic.rows, clinic.labels, max_under_triage=0.05)
    assert breach.level == "drift"


def test_live_a_warning_takes_the_answer_off_yes_and_a_breach_makes_it_no(store):
    rig, steady = Rig(store, urgency=("b", "a")), "aaaaaaaaab" * 80
    rig.live(steady, apart=60, suggested="b")
    assert rig.answer.name == "yes"
    rig.live(steady[:400], first=1000, apart=60, suggested="a")
    assert (rig.answer.name, set(rig.story)) == ("with_care", {("warning", "degraded")})
    rig.live(steady[:400], first=2000, apart=60, suggested="a", max_under_triage=0.02)
    assert (rig.answer.name, rig.story[-1]) == ("no", ("drift", "degraded"))
    assert store.history("v1").incidents[0].events[0].kind == "degraded"


def test_a_suggestion_that_is_no_class_is_a_dead_letter():
    rig = Rig()
    rig.predict(1, suggested="c")
    rig.run()
    assert "suggested" in rig.read(TOPICS.dead_letters)[0]["reason"]


def test_a_change_of_labels_is_said_once_but_harm_beside_it_is_not_hidden():
    clinic = Clinic(6000)
    clinic.labels[2000:] = (clinic.labels - (clinic.chance.random(6000) < 0.5)).clip(0)[2000:]
    assert [event.kind for event in events_of(clinic.rows, clinic.labels)] == ["real"]
    clinic.rows[4000:] = blunted(4000)[0][4000:]
    harm = [event for event in events_of(clinic.rows, clinic.labels) if event.kind == "degraded"]
    assert 4000 < harm[0].position < 4400


def test_upgrades_that_are_still_to_come_end_no_harm():
    rows, labels = blunted(2000)
    labels[4000:][labels[4000:] < rows[4000:].argmax(axis=1)] = -1
    events = events_of(rows, labels, max_under_triage=0.3)
    assert {event.level for event in events if event.kind == "degraded"} == {"warning", "drift"}


def test_a_limit_that_cannot_be_checked_is_a_warning():
    rig = Rig(max_under_triage=0.05)
    rig.live("aaaaaaaaab" * 20)
    assert [reason.cause for reason in rig.answer.reasons] == ["no_urgency"]
