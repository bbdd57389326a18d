import time

import numpy as np
import pytest
import redis
from kafka import KafkaProducer

DAY = 86_400
OUTCOMES = 3000
WRONG_FROM = 2000


def send_outcomes(site, numbers):
    """Somebody else's model, which is always right until it is always wrong."""
    prediction = {"model_version": "theirs", "probabilities": {"1": 0.9, "2": 0.1}}
    site.send("labels", [{"referral_id": n, "label": 1 + (n >= WRONG_FROM)} for n in numbers])
    site.send(
        "predictions",
        [prediction | {"referral_id": n, "received_at": 1_700_000_000 + n} for n in numbers],
    )


def assert_exact(site):
    counts = site.settled_counts(judged=OUTCOMES)
    assert (counts["predictions"], counts["labels"], counts["judged"]) == (OUTCOMES,) * 3
    assert (counts["errors"], counts["waiting"]) == (OUTCOMES - WRONG_FROM, 0)
    site.wait_for_message("drift", level="drift")
    assert len({e["event_id"] for e in site.read("drift") if e["level"] == "drift"}) == 1


def test_counts_are_exact_after_a_kill_and_after_redis_is_emptied(site):
    monitor = site.start("monitor")
    send_outcomes(site, range(WRONG_FROM))
    site.wait_for(lambda: site.poll()["counts"]["labels"])
    send_outcomes(site, range(WRONG_FROM, OUTCOMES))
    monitor.kill()
    site.start("monitor")
    assert_exact(site)

    database = redis.Redis.from_url(site.redis_url)
    database.delete(*database.keys(f"{site.prefix}:*"))
    assert_exact(site)


def test_transactions_hold_nothing_up_and_an_aborted_one_is_not_read(site):
    producer = KafkaProducer(bootstrap_servers=site.kafka_address, transactional_id=site.prefix)
    producer.init_transactions()
    for _ in range(3):
        producer.begin_transaction()
        producer.send(f"{site.prefix}.labels", b'{"referral_id": "0", "label": 1}', partition=0)
        producer.commit_transaction()
    producer.begin_transaction()
    producer.send(f"{site.prefix}.labels", b'{"referral_id": "aborted", "label": 1}', partition=1)
    producer.flush()
    producer.abort_transaction()
    producer.close()
    send_outcomes(site, range(OUTCOMES))
    site.start("monitor")
    assert_exact(site)


@pytest.mark.parametrize("manner", ["two days late", "weekly", "a fifth missing"])
def test_history_with_slow_overrides_or_missing_labels_raises_no_incident(site, manner):
    chance, count = np.random.default_rng(0), 20_000
    rows = chance.dirichlet([0.4] * 3, count)
    labels = chance.multinomial(1, rows).argmax(axis=1)
    start = time.time() - 80 * DAY
    received = start + np.sort(chance.random(count)) * 70 * DAY
    slow = {
        "two days late": received + 2 * DAY,
        "weekly": start + ((received - start) // (7 * DAY) + 1) * 7 * DAY,
    }.get(manner, received + 600)
    labelled = np.where(labels == rows.argmax(axis=1), received + 600, slow)
    sent = [n for n in np.argsort(labelled).tolist() if "missing" not in manner or n % 5]

    predictions = [
        {
            "referral_id": n,
            "model_version": "v",
            "probabilities": dict(zip("123", row, strict=True)),
        }
        for n, row in enumerate(rows.tolist())
    ]
    site.send("predictions", predictions, received.tolist())
    messages = [{"referral_id": n, "label": int(labels[n]) + 1} for n in sent]
    site.send("labels", messages, labelled[sent].tolist())
    site.start("monitor")
    counts = site.settled_counts(judged=0.98 * len(sent))
    assert (counts["predictions"], counts["labels"]) == (count, len(sent))
    assert [event for event in site.read("drift") if event["level"] == "drift"] == []
    assert site.status()["warnings"] == []


def test_classes_that_look_alike_or_missing_stay_apart_from_a_file_to_redis(site):
    classes = ["cardiology", "101", "0101", "NA", "None"]
    rows = [",".join([name, name, *(str(int(name == c)) for c in classes)]) for name in classes]
    header = ",".join(["referral_id", "label", *(f"p_{name}" for name in classes)])
    (site.folder / "log.csv").write_text("\n".join([header, *rows, "wrong,0101,0,1,0,0,0"]))
    for kind in ("predictions", "labels"):
        site.command("send", kind, "log.csv")
    site.start("monitor")
    counts = site.settled_counts(judged=6)
    assert (counts["errors"], counts["dead_letters"]) == (1, 0)
