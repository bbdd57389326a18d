import random
from datetime import UTC, datetime, timedelta

import pytest

from triagewatch.demo.synthetic import generate_referrals, revised_policy, usual_policy

FIRST_DAY = datetime(2025, 3, 3, tzinfo=UTC)
BEFORE, DURING, AFTER = 200, 300, 150


def accuracy(predictions, labels):
    return sum(p["predicted"] == x for p, x in zip(predictions, labels, strict=True)) / len(labels)


@pytest.mark.early
def test_a_policy_change_leads_to_an_alarm_a_new_model_and_better_predictions(site, model_folder):
    referrals = generate_referrals(BEFORE + DURING + AFTER, seed=11)
    ids, labelled = [referral.referral_id for referral in referrals], BEFORE + DURING
    labels = [*map(usual_policy, referrals[:BEFORE]), *map(revised_policy, referrals[BEFORE:])]
    messages = [
        {
            "referral_id": referral.referral_id,
            "text": referral.text,
            "attributes": {"age": referral.age, "sex": referral.sex},
            "received_at": (FIRST_DAY + timedelta(minutes=number)).isoformat(),
        }
        for number, referral in enumerate(referrals)
    ]
    site.command("models", "add", model_folder)
    services = site.start("all")
    first_version = site.status()["model_version"]

    site.send("referrals", messages[:labelled])
    stale = site.predictions(ids[:labelled])
    assert {prediction["model_version"] for prediction in stale} == {first_version}

    late = [{"referral_id": ids[row], "label": labels[row]} for row in range(labelled)]
    site.send("labels", random.Random(0).sample(late * 2, 2 * labelled))
    incident = site.wait_for_message("drift", level="drift")
    assert (incident["kind"], incident["model_version"]) == ("real", first_version)
    assert BEFORE < incident["position"] <= BEFORE + 100
    assert incident["referral_id"] == ids[incident["position"] - 1]

    def fine_tuned():
        return next((s for s in site.trained() if s["origin"]["step"] == "fine-tune"), None)

    candidate = site.wait_for_training(fine_tuned)
    assert candidate["incident_id"] == incident["incident_id"]
    status = site.status()
    assert status["model_version"] == first_version
    assert status["candidates"] == [candidate["model_version"]]
    assert [event["event_id"] for event in status["open_incidents"]] == [incident["event_id"]]

    site.command("models", "approve", candidate["model_version"], "--by", "the clinical lead")
    site.send("referrals", messages[labelled:])
    fresh = site.predictions(ids[labelled:])
    assert {prediction["model_version"] for prediction in fresh} == {candidate["model_version"]}
    during = accuracy(stale[BEFORE:], labels[BEFORE:labelled])
    assert accuracy(fresh, labels[labelled:]) > during + 0.3

    site.wait_for_message("drift", level="resolved", incident_id=incident["incident_id"])
    counts = site.settled_counts(judged=labelled)
    errors = round((1 - accuracy(stale, labels[:labelled])) * labelled)
    assert (counts["predictions"], counts["labels"]) == (len(ids), labelled)
    assert (counts["judged"], counts["errors"], counts["waiting"]) == (labelled, errors, AFTER)
    assert [event["level"] for event in site.read("drift")].count("drift") == 1
    assert site.read("dead-letters") == []
    assert "working" in site.command("health", "retrain")

    services.terminate()
    assert services.wait(timeout=30) == 0


def test_bad_records_become_dead_letters_and_every_referral_is_answered(site, model_folder):
    site.start("inference")
    site.send("referrals", [{"referral_id": "day one", "text": "cough"}])
    (early,) = site.predictions(["day one"])
    assert (early["predicted"], early["needs_manual_triage"]) == (None, "no model is live")

    site.command("models", "add", model_folder)
    site.send(
        "referrals",
        [
            {"referral_id": "a", "text": "zebra-marker chest pain"},
            b'{"referral_id": "b", "text": "zebra-marker',
            {"referral_id": "c", "text": ["zebra-marker"]},
            {"referral_id": "d", "text": "sore knee"},
            {"referral_id": "e", "text": " "},
        ],
    )
    answers = site.predictions(["a", "d", "e"])
    assert [bool(answer["predicted"]) for answer in answers] == [True, True, False]
    site.wait_for(lambda: len(site.read("dead-letters")) == 2)
    assert "zebra" not in site.log + str(site.read("dead-letters"))
