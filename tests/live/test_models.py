import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
import redis

from classifier.calibration.recalibration import recalibrate
from classifier.cases import Note
from classifier.serving.classifier import Classifier
from tests.models import synthetic_cases
from triagewatch.demo.synthetic import generate_referrals, revised_policy

BACKLOG = 200


def send_cases(site, referrals):
    site.send("referrals", [{"referral_id": r.referral_id, "text": r.text} for r in referrals])
    site.send(
        "labels", [{"referral_id": r.referral_id, "label": revised_policy(r)} for r in referrals]
    )


def test_promotion_and_rollback_under_load_lose_nothing_and_mix_no_models(site, model_folder):
    other = site.folder / "other"
    second = recalibrate(synthetic_cases(60, 1, revised_policy), model_folder, other).version
    for folder in (model_folder, other):
        site.command("models", "add", folder)
    site.start("inference")
    site.send("referrals", [{"referral_id": "first", "text": "cough"}])
    site.predictions(["first"])

    def switch():
        for command in (("approve", second, "--yes"), ("rollback",)):
            loads = site.log.count("serving model")
            site.command("models", *command)
            site.wait_for(lambda loads=loads: site.log.count("serving model") > loads)
            time.sleep(1)

    def backlog_is_short():  # on a slow machine it would grow for as long as the switching takes
        return len(texts) - len(site.read("predictions")) < BACKLOG

    texts = []
    with ThreadPoolExecutor() as pool:
        switching = pool.submit(switch)
        while not switching.done():
            batch = [referral.text for referral in generate_referrals(20, seed=len(texts))]
            site.send(
                "referrals",
                [{"referral_id": n, "text": t} for n, t in enumerate(batch, len(texts))],
            )
            texts += batch
            time.sleep(0.05)
            site.wait_for(backlog_is_short, pause=0.05)
        switching.result()

    predictions = site.predictions(list(map(str, range(len(texts)))))
    models = [Classifier.load(folder) for folder in (model_folder, other)]
    expected = {m.manifest.version: m.predict(list(map(Note, texts))).probabilities for m in models}
    assert {prediction["model_version"] for prediction in predictions} == expected.keys()
    for row, prediction in enumerate(predictions):
        given = list(prediction["probabilities"].values())
        assert abs(expected[prediction["model_version"]][row] - given).max() < 1e-4


@pytest.mark.early
def test_a_job_that_is_killed_resumes_and_its_candidate_builds_a_record(site, model_folder):
    referrals = generate_referrals(640, seed=31)
    site.command("models", "add", model_folder)
    send_cases(site, referrals[:600])
    site.command("models", "retrain", "--by", "the data scientist")
    worker = site.start("retrain")

    def training_processes():
        with suppress(psutil.Error):  # a library runs a program or two as it loads
            children = psutil.Process(worker.pid).children()
            return [each for each in children if "training_process" in " ".join(each.cmdline())]

    (training,) = site.wait_for(training_processes)
    site.wait_for(lambda: training.nice() > 0)
    worker.kill()
    training.kill()
    assert site.status()["state"] == "training"

    site.start("retrain")
    version = site.wait_for_training(site.trained)[0]["model_version"]
    assert site.status()["state"] == "awaiting approval"
    send_cases(site, referrals[600:])

    def cases_on_record():
        return (json.loads(site.command("models", "show", version, "--json"))["record"] or {}).get(
            "cases", 0
        )

    site.wait_for_training(lambda: 10 <= cases_on_record() <= 40, pause=2)
    assert "Its record since" in site.command("models", "show", version)


def test_an_erased_case_survives_neither_a_redelivery_nor_a_rebuild(site):
    database, archive = redis.Redis.from_url(site.redis_url), site.folder / "home" / "cases.sqlite"

    def send(referral_id):
        answer = {"model_version": "v", "probabilities": {"1": 0.9, "2": 0.1}}
        site.send("referrals", [{"referral_id": referral_id, "text": f"{referral_id} has a cough"}])
        site.send("predictions", [{"referral_id": referral_id, **answer}])
        site.wait_for(
            lambda: site.poll()["lag_by_service"] == {"inference": None, "monitor": 0, "retrain": 0}
        )

    def traces():
        keys = {name: f"{site.prefix}:{name}" for name in ("state", "entries", "queue", "expiry")}
        held = [database.hgetall(keys["state"]), database.hgetall(keys["entries"])]
        held += [database.zrange(keys[name], 0, -1) for name in ("queue", "expiry")]
        return "zebra" in str(held), b"zebra" in archive.read_bytes()

    for role in ("monitor", "retrain"):
        site.start(role)
    send("zebra")
    assert traces() == (True, True)
    assert "90 days" in site.command("erase", "zebra")
    assert traces() == (False, False)

    send("zebra")
    database.delete(*database.keys(f"{site.prefix}:*"))
    site.wait_for(lambda: site.poll()["counts"]["erased"])
    send("another")
    assert traces() == (False, False)
