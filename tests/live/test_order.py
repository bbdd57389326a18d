"""Inference takes a backlog one partition at a time, and the monitor must not."""

import json
import random
from datetime import UTC, datetime, timedelta

import polars as pl

from triagewatch.demo.synthetic import generate_referrals, revised_policy, usual_policy

BEFORE, AFTER = 600, 600
SHOWN = ("event_id", "level", "kind", "position", "onset", "summary")


def test_a_backlog_with_a_restart_gives_the_events_and_figures_of_the_file(site, model_folder):
    referrals, first = generate_referrals(BEFORE + AFTER, seed=12), datetime(2025, 3, 3, tzinfo=UTC)
    labels = [*map(usual_policy, referrals[:BEFORE]), *map(revised_policy, referrals[BEFORE:])]
    rows = [
        {
            "referral_id": referral.referral_id,
            "text": referral.text,
            "label": label,
            "received_at": (first + timedelta(minutes=number)).isoformat(),
        }
        for number, (referral, label) in enumerate(zip(referrals, labels, strict=True))
    ]
    site.command("models", "add", model_folder)
    site.start("monitor")
    pl.DataFrame(random.Random(0).sample(rows, len(rows))).write_csv(site.folder / "stream.csv")
    for kind in ("referrals", "labels"):
        site.command("send", kind, "stream.csv")

    inference = site.start("inference")
    site.wait_for(lambda: site.read("predictions"), pause=0.02)
    inference.kill()
    stopped_at = datetime.now(UTC)
    assert len(site.read("predictions")) < len(rows)
    # Far longer than arrivals take to settle, and they must not have.
    site.wait_for(
        lambda: (
            site.poll()["counts"]["waiting"]
            and datetime.now(UTC) > stopped_at + timedelta(seconds=8)
        )
    )
    assert site.poll()["counts"]["judged"] == 0
    site.start("inference")
    counts = site.settled_counts(judged=len(rows))

    predictions = site.predictions([row["referral_id"] for row in rows])
    log = [
        row
        | {name: prediction[name] for name in ("model_version", "calibration_cases")}
        | {f"p_{name}": chance for name, chance in prediction["probabilities"].items()}
        | {"blind": prediction["blind"]}
        for row, prediction in zip(rows, predictions, strict=True)
    ]
    pl.DataFrame(log).write_csv(site.folder / "log.csv")
    urgency = ",".join(predictions[0]["urgency"])
    lines = site.command("monitor", "log.csv", "--urgency", urgency, "--json").splitlines()
    filed = [[event[name] for name in SHOWN] for event in map(json.loads, lines)]
    site.wait_for(lambda: len(site.read("drift")) >= len(filed))
    assert sorted([event[name] for name in SHOWN] for event in site.read("drift")) == sorted(filed)
    assert [event["level"] for event in site.read("drift")].count("drift") == 1
    errors = sum(p["predicted"] != label for p, label in zip(predictions, labels, strict=True))
    assert (counts["judged"], counts["errors"]) == (len(rows), errors)
