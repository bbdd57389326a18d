from schemas import time_at
from tests.streams.monitoring.rig import DAY, START, TOPICS, Rig

STEADY = "aaaaaaaaab" * 20


def take_over(rig, action, version, replaces):
    rig.now += 1
    step = {"event_id": f"{action}-{version}", "at": time_at(rig.now).isoformat(), "by": "a test"}
    fields = {"action": action, "model_version": version, "replaces": replaces}
    rig.send(TOPICS.models, step | fields)
    rig.run()


def test_one_change_is_one_incident_with_all_detectors_on(store):
    rig = Rig(store, alarm_detectors=("cddm", "hddm_a", "rddm"))
    rig.outcomes(STEADY + "b" * 1000)
    rig.run()
    assert [event["level"] for event in rig.read(TOPICS.drift)].count("drift") == 1
    assert all(rig.drifts(detector) for detector in ("cddm", "hddm_a", "rddm"))


def test_an_incident_names_its_referral_and_onset_across_batches(store):
    rig = Rig(store, alarm_detectors=("cddm",))
    for first, labels in ((0, STEADY), (200, "b" * 10), (210, "b" * 50)):
        rig.outcomes(labels, first)
        rig.run()
    (incident,) = rig.read(TOPICS.drift)
    assert (incident["detector"], incident["kind"]) == ("cddm", "real")
    assert incident["referral_id"] == str(incident["position"] - 1)
    onset = incident["onset"]
    assert 180 < onset["position"] <= 201 < incident["position"] <= 223
    received = time_at(START - DAY + onset["position"] - 1)
    assert onset["received_at"] == received.strftime("%Y-%m-%dT%H:%M:%SZ")


def test_a_new_model_resolves_the_incident_and_a_rollback_reopens_it(store):
    rig = Rig(store)
    rig.outcomes(STEADY + "b" * 50)
    rig.run()
    take_over(rig, "promoted", "v2", replaces="v1")
    published = len(rig.published)
    rig.outcomes("b" * 100, first=300)
    assert rig.run().judged == 350
    assert len(rig.published) == published  # a retired model raises nothing
    take_over(rig, "rolled_back", "v1", replaces="v2")

    events = rig.read(TOPICS.drift)
    assert [event["level"] for event in events] == ["drift", "resolved", "drift"]
    assert len({event["incident_id"] for event in events}) == 1
    assert len({event["event_id"] for event in events}) == 3


def test_a_new_version_starts_with_fresh_detectors(store):
    rig = Rig(store, alarm_detectors=("cddm",))
    rig.outcomes("b" * 15)
    rig.outcomes("b" * 30, first=15, model_version="v2")
    rig.run()
    assert [(e["model_version"], e["position"]) for e in rig.read(TOPICS.drift)] == [("v2", 23)]


def test_a_retired_model_that_answers_new_referrals_has_its_incident_back(store):
    rig = Rig(store)
    rig.outcomes(STEADY + "b" * 50)
    rig.run()
    take_over(rig, "promoted", "v2", replaces="v1")
    for referral, later, is_open in ((900, -20, False), (901, 600, True)):
        rig.now += max(later, 0)
        revised_at = time_at(rig.now + min(later, 0)).isoformat()
        rig.predict(referral, revised_at=revised_at, referral_offset=referral)
        rig.run()
        assert bool(store.state().open_incidents) == is_open
    assert [event["level"] for event in rig.read(TOPICS.drift)] == ["drift", "resolved", "drift"]
