"""Writes a small sample of everything that this release stores, and what reading it must give.

    python -m tests.stored.sample tests/stored/NAME

Run it once for a release that changes a format, and never change an older sample.
"""

import base64
import json
import shutil
import sys
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from classifier.cases import Note
from classifier.serving.classifier import Classifier
from classifier.training.config import Method, TrainingConfig
from schemas import Label, Referral
from streams.archive.archive import Archive
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.redis_connection import RedisConnection
from streams.monitoring.state.redis_store import RedisStore
from streams.registry.registry import Registry
from streams.replay import Delivery, Replay
from streams.retraining.candidate_scores import CandidateScoreFiles
from streams.retraining.job import JobFile
from streams.retraining.rules import RetrainingRules
from tests.models import synthetic_cases
from tests.servers import RedisServer
from tests.streams.monitoring.rig import START, TOPICS, Rig
from triagewatch.demo.synthetic import URGENCY, revised_policy

NOTE = Note("chest pain for 2 days", {"age": 70})
STEADY = "aaaaaaaaab" * 15


def read_home(home):
    registry = Registry(home)
    audit_log, job = registry.audit_log(), JobFile(home).read().job
    with closing(Archive(home)) as archive:
        cases = archive.cases_since(0)
    answers = {
        version: Classifier.load(registry.folder(version)).predict([NOTE]).probabilities[0].tolist()
        for version in audit_log.statuses
    }
    records = [
        CandidateScoreFiles(home).read(version).evidence
        for version in audit_log.having("candidate")
    ]
    facts = {
        "standings": audit_log.statuses,
        "steps": [[step.action, step.by, step.reason] for step in audit_log.steps],
        "job": [job.state, job.cases, job.cases_needed, job.onset],
        "records": [[record.cases, record.candidate.accuracy] for record in records],
        "cases": [len(cases), cases[0].referral_id, asdict(cases[-1].case)],
    }
    return facts, answers


def go_on(store):
    """What comes next depends on the stored entries, queue, detectors, erasures and history."""
    rig = Rig(store)
    rig.now += 100
    for referral in range(1000, 1020):
        rig.label(referral, "b", partition=1)
    rig.predict(2000, partition=1, model_version="v2")
    rig.predict("erased", partition=1)
    counts = msgspec.structs.asdict(rig.run())
    return {
        "counts": {name: count for name, count in counts.items() if count},
        "events": [[e["event_id"], e["position"]] for e in rig.read(TOPICS.drift)],
        "open": sorted(event.incident_id for event in store.state().open_incidents),
        "history": [store.history(v).timeline.outcomes for v in ("v1", "v2")],
        "surprises": [each.referral_id for each in store.history("v1").incidents[0].surprises],
    }


def write_home(home, scratch):
    from classifier.training.train import train

    past = synthetic_cases(3000, seed=1)
    config = TrainingConfig(
        str(tiny_encoder(past, scratch)), features=("age",), depth=1, urgency=URGENCY
    )
    config = replace(config, method=Method(learning_rate=0.01, epochs=15))
    train(past, scratch / "model", config)
    replay = Replay(home, scratch / "model", MonitorRules(), RetrainingRules())
    deliveries = []
    for number, case in enumerate(synthetic_cases(40, 2) + synthetic_cases(290, 3, revised_policy)):
        at, note = START + 60 * number, case.note
        referral = Referral(referral_id=str(number), text=note.text, attributes=note.attributes)
        label = Label(referral_id=str(number), label=case.label)
        deliveries += [Delivery(at, referral), Delivery(at + 1, label)]
    published = list(replay.run(deliveries))
    for leftover in home.glob("*.lock"):
        leftover.unlink()
    return [*published, referral, label]


def tiny_encoder(cases, scratch):
    """Untrained, and a few kilobytes."""
    from tokenizers import BertWordPieceTokenizer
    from transformers import BertConfig, BertModel, BertTokenizerFast

    words, folder = BertWordPieceTokenizer(), scratch / "encoder"
    words.train_from_iterator([case.note.text for case in cases], 500, show_progress=False)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    shape = BertConfig(vocab_size=words.get_vocab_size(), num_hidden_layers=1, **sizes)
    BertModel(shape).save_pretrained(folder)
    BertTokenizerFast(vocab=words.get_vocab()).save_pretrained(folder)
    return folder


def fill_redis(store):
    rig = Rig(store)
    rig.outcomes(STEADY + "b" * 30)
    rig.outcomes(STEADY + "bb", first=500, model_version="v2")
    for referral in range(1000, 1020):
        rig.predict(referral, model_version="v2")
    rig.label(2000, "a")
    rig.send(TOPICS.erasures, {"referral_id": "erased"})
    rig.send(TOPICS.labels, b"{")
    rig.run()
    return rig


def dump_redis(client):
    """By content, since Redis's own dumps depend on its version."""

    def text(value):
        return base64.b64encode(value).decode()

    return {
        key.decode(): {text(k): text(v) for k, v in client.hgetall(key).items()}
        if client.type(key) == b"hash"
        else [[text(member), score] for member, score in client.zrange(key, 0, -1, withscores=True)]
        for key in client.scan_iter()
    }


def load_redis(client, dump, prefix):
    for name, content in dump.items():
        key = name.replace("sample", prefix)
        if isinstance(content, dict):
            client.hset(
                key, mapping={base64.b64decode(k): base64.b64decode(v) for k, v in content.items()}
            )
        else:
            client.zadd(key, {base64.b64decode(member): score for member, score in content})


def main(folder):
    folder.mkdir()
    with TemporaryDirectory() as name, RedisServer(Path(name) / "redis") as server:
        messages = write_home(folder / "home", Path(name))
        link = RedisConnection(server.url, "sample")
        rig = fill_redis(RedisStore(link))
        (folder / "redis.json").write_text(json.dumps(dump_redis(link.client)))
        facts, answers = read_home(shutil.copytree(folder / "home", Path(name) / "copy"))
        expected = {"home": facts, "answers": answers, "redis": go_on(RedisStore(link))}
    by_kind = {type(each).__name__: each.model_dump(mode="json") for each in messages}
    by_kind["DeadLetter"] = rig.read(TOPICS.dead_letters)[0]
    by_kind["Erasure"] = {"schema_version": 1, "referral_id": "erased"}
    (folder / "messages.json").write_text(json.dumps(by_kind, indent=1))
    (folder / "expected.json").write_text(json.dumps(expected, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
