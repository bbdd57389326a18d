from contextlib import closing
from pathlib import Path
from urllib.request import HTTPCookieProcessor, build_opener, urlopen

import pytest
import redis

from schemas.limits import MAX_TEXT_LENGTH
from streams.kafka.topics import ROLES
from tests.live.site import Site
from tests.servers.ports import free_port
from tests.streams.monitoring.logs import Clinic
from triagewatch.demo.synthetic import generate_referrals, revised_policy, usual_policy

MARKER = "quaggamarker"  # in no vocabulary
OUR_TOPICS = ("drift", "drift-signals", "models", "dead-letters", "predictions")
BEFORE, DURING = 200, 110  # enough to recalibrate on, and too few for a slow fine-tuning
BAD_REFERRALS = [
    f'{{"referral_id": "broken", "text": "{MARKER}'.encode(),
    f'{{"referral_id": "bytes", "text": "{MARKER} \xff"}}'.encode("latin-1"),
    MARKER.encode(),
    {"referral_id": "list", "text": [MARKER]},
    {"referral_id": "long", "text": f"{MARKER} " * (MAX_TEXT_LENGTH // len(MARKER))},
    {"referral_id": "nested", "text": "cough", "attributes": {MARKER: {MARKER: MARKER}}},
    {"referral_id": "long value", "text": "cough", "attributes": {MARKER: MARKER * 100}},
    {"referral_id": "time", "text": "cough", "received_at": MARKER},
]
BAD_LABELS = [
    f'{{"referral_id": "broken", "label": "{MARKER}'.encode(),
    {"referral_id": "note", "label": f"{MARKER} has a cough. " * 10},
    {"referral_id": "object", "label": {MARKER: MARKER}},
]


def marked(referral_id, text):
    attributes = {MARKER: 1, "name": MARKER}
    return {"referral_id": referral_id, "text": f"{text} {MARKER}", "attributes": attributes}


def in_redis(database):
    """Read as values, because DUMP compresses."""
    readers = {b"hash": database.hgetall, b"zset": lambda key: database.zrange(key, 0, -1)}
    return {key: readers[database.type(key)](key) for key in database.scan_iter()}


def metrics_at(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
        return response.read()


def has_marker(held):
    return MARKER.encode() in (held if isinstance(held, bytes) else str(held).encode()).lower()


@pytest.mark.early
def test_patient_text_reaches_only_the_archive_whatever_goes_wrong(
    tmp_path, kafka_address, own_redis, model_folder
):
    with closing(Site(tmp_path, kafka_address, own_redis.url)) as site:
        home, database, seen = tmp_path / "home", redis.Redis.from_url(own_redis.url), {}
        site.create_topics()
        site.command("models", "add", model_folder)
        ports = {role: free_port() for role in ROLES}
        services = {role: site.start(role, metrics_port=port) for role, port in ports.items()}

        # A short note in the label field, both before its prediction and after it.
        site.send("labels", [*BAD_LABELS, {"referral_id": "early", "label": MARKER}])
        site.send("referrals", [*BAD_REFERRALS, marked("late", "cough")])
        site.predictions(["late"])
        site.wait_for(lambda: site.poll()["counts"]["labels"])
        seen["Redis, with a label waiting"] = in_redis(database)
        site.send("labels", [{"referral_id": "late", "label": MARKER}])
        site.send("referrals", [marked("early", "cough")])

        own_redis.kill()
        referrals = generate_referrals(BEFORE + DURING, seed=11)
        labels = [*map(usual_policy, referrals[:BEFORE]), *map(revised_policy, referrals[BEFORE:])]
        site.send(
            "referrals",
            [
                marked(r.referral_id, r.text) | {"received_at": 1_700_000_000 + 60 * number}
                for number, r in enumerate(referrals)
            ],
        )
        site.send(
            "labels",
            [
                {"referral_id": r.referral_id, "label": label}
                for r, label in zip(referrals, labels, strict=True)
            ],
        )
        site.wait_for(lambda: "waiting for Redis" in site.log)
        own_redis.start()
        site.wait_for_message("drift", level="drift")
        site.wait_for_training(site.trained)
        assert len(site.read("dead-letters")) >= len(BAD_REFERRALS) + len(BAD_LABELS)
        seen |= {f"the metrics of {role}": metrics_at(port) for role, port in ports.items()}
        seen["Redis"] = in_redis(database)
        seen["status"] = site.command("status")
        seen["the list of dead letters"] = site.command("dead-letters", "list")

        # Faults that waiting cannot mend, with records on their way.
        assert site.attempt("health", "monitor").returncode == 0
        with (home / "audit.jsonl").open("a") as audit_log:
            audit_log.write("damaged\n")
        database.set(f"{site.prefix}:entries", "damaged")
        site.send("referrals", [marked("last", "cough")])
        site.send("labels", [{"referral_id": "last", "label": MARKER}])
        assert services["monitor"].wait(30) == 1
        assert site.attempt("health", "monitor").returncode == 1
        assert site.predictions(["last"])[0]["needs_manual_triage"]
        assert "audit.jsonl cannot be trusted: line" in site.log

        seen["the log"] = site.log
        for topic in OUR_TOPICS:
            seen[topic] = [(r.key, r.value, r.headers) for r in site.records(topic)]
        assert [place for place, held in seen.items() if not held] == []
        files = filter(Path.is_file, home.rglob("*"))
        seen |= {str(file.relative_to(home)): file.read_bytes() for file in files}

    assert [place for place, held in seen.items() if has_marker(held)] == ["cases.sqlite"]


def test_a_term_reaches_only_commands_and_pages(tmp_path, kafka_address, own_redis):
    """Of an outside model, whose site sends its notes too."""
    clinic, start = Clinic(1500), 1_700_000_000
    clinic.complaints[clinic.complaints == "ladder"] = MARKER
    clinic.send_to(0, MARKER, start=500)
    referrals = [
        {"referral_id": f"r{row}", "received_at": start + 600 * row, "text": text}
        for row, text in enumerate(clinic.texts)
    ]
    answers = [dict(zip("1234", row, strict=True)) for row in clinic.rows.tolist()]
    with closing(Site(tmp_path, kafka_address, own_redis.url)) as site:
        site.create_topics()
        site.send("referrals", referrals)
        site.send(
            "predictions",
            [
                each | {"text": None, "model_version": "theirs", "probabilities": answer}
                for each, answer in zip(referrals, answers, strict=True)
            ],
        )
        labels = enumerate((clinic.labels + 1).tolist())
        site.send("labels", [{"referral_id": f"r{row}", "label": label} for row, label in labels])
        ports = {role: free_port() for role in ("retrain", "monitor")}
        for role, port in ports.items():
            site.start(role, metrics_port=port)
        assert site.settled_counts(judged=1500)["with_notes"] == 1500

        (incident,) = site.status()["open_incidents"]
        assert (incident["terms"], incident["detector"]) == ([MARKER], "terms")
        assert f"mention '{MARKER}' were marked 1" in " ".join(site.command("status").split())
        with site.console() as link, build_opener(HTTPCookieProcessor()).open(link) as page:
            assert MARKER.encode() in page.read()

        seen = {f"the metrics of {role}": metrics_at(port) for role, port in ports.items()}
        seen |= {"Redis": in_redis(redis.Redis.from_url(own_redis.url)), "the log": site.log}
        seen |= {topic: [record.value for record in site.records(topic)] for topic in OUR_TOPICS}
        assert site.read("drift")
        files = filter(Path.is_file, (tmp_path / "home").rglob("*"))
        seen |= {file.name: file.read_bytes() for file in files}
    assert [place for place, held in seen.items() if has_marker(held)] == ["cases.sqlite"]
