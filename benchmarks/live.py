"""The live services on real Kafka and Redis: throughput, latency, Redis's size and memory."""

import json
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.harness import report
from benchmarks.harness.commands import run, triagewatch, write_cases
from benchmarks.harness.live_site import LiveSite, message, servers, wait_until
from benchmarks.inputs import data
from classifier.cases import Case
from classifier.model_folder import read_manifest
from schemas.limits import MAX_TEXT_LENGTH
from streams.intake.history import RECORDS_REMEMBERED
from streams.kafka.clients import Publisher, poll
from streams.kafka.topics import Outgoing
from streams.registry.author import Author
from streams.registry.registry import Registry

OUTCOMES = 150_000  # of two records each
PEER_RECORDS = {"idle": 2 * OUTCOMES, "usual": 60_000}
MILLION = 1_000_000
NOTES = 12_000
PACED_REFERRALS, PACE_SECONDS = 500, 0.1
FLOOD = 100
FLAT = 1.1  # at the end, against after a fifth of the records

Stages = Callable[[], LiveSite]


def monitor_rate(site: LiveSite) -> float:
    """From its first batch until the last outcome is judged, the queue's 3 s pause included."""
    before = site.store.state()

    def records() -> int:
        return sum(site.store.state().offsets.values()) - sum(before.offsets.values())

    with site.running("monitor"):
        started, head_start = wait_until(records, every=0.02), records()
        ended = wait_until(lambda: site.store.state().counts.judged == OUTCOMES)
    return (2 * OUTCOMES - head_start) / (ended - started)


def monitor(new_stage: Stages) -> None:
    site, rates = new_stage(), {}
    site.publish(site.outcomes(OUTCOMES, days_ago=20))
    for peer, records in PEER_RECORDS.items():
        arguments = peer, site.kafka, site.redis_url, site.prefix, str(records)
        rates[peer] = float(
            run([sys.executable, "-m", "benchmarks.peers.faust_agents", *arguments]).output
        )
    ours = monitor_rate(site)
    rows = [
        ("The monitor", f"{ours:,.0f}"),
        ("The usual per-event agent", f"{rates['usual']:,.0f}"),
        ("An agent that does nothing", f"{rates['idle']:,.0f}"),
    ]
    report.table(f"{2 * OUTCOMES:,} records", ("agent", "records a second"), rows)
    report.target("2x the usual agent", f"{ours / rates['usual']:.1f}x", ours >= 2 * rates["usual"])
    share = ours / rates["idle"]
    report.target("70% of an agent that does nothing", f"{share:.0%}", share >= 0.7)


def monitor_with_text(new_stage: Stages, cases: Sequence[Case]) -> None:
    """The worker has archived the notes first. The rate counts predictions and labels alone."""
    site = new_stage()
    site.publish(site.outcomes(OUTCOMES, days_ago=20, notes=[case.note for case in cases]))
    with site.running("retrain"):
        started = wait_until(lambda: sum(site.cluster.committed("retrain").values()), every=0.5)
        ended = wait_until(
            lambda: sum(site.cluster.committed("retrain").values()) >= 2 * OUTCOMES, every=0.5
        )
    print(
        f"The worker archives {2 * OUTCOMES / (ended - started):,.0f} referrals and labels a second"
    )
    rate = monitor_rate(site)
    assert site.store.state().counts.with_notes > 0.99 * OUTCOMES
    report.target("10,000 records a second with text", f"{rate:,.0f}", rate >= 10_000)


def backlog(new_stage: Stages) -> None:
    """The timed referrals are the older ones, or the waiting would hold up all judging."""
    empty, full = new_stage(), new_stage()
    used = full.store.info()["used_memory"]
    full.publish(full.outcomes(MILLION, days_ago=10, labelled=False))
    with full.running("monitor") as service:
        sizes = memory_of(service, lambda: full.store.state().counts.waiting)
    each = (full.store.info()["used_memory"] - used) / MILLION
    wait_until(lambda: not full.store.info()["aof_rewrite_in_progress"])
    rates = []
    for site in (empty, full):
        site.publish(site.outcomes(OUTCOMES, days_ago=20))
        rates.append(monitor_rate(site))
    figure = f"{rates[1] / rates[0]:.0%} ({rates[1]:,.0f} against {rates[0]:,.0f} a second)"
    report.target("80% of the speed with a million waiting", figure, rates[1] >= 0.8 * rates[0])
    report.target("under 500 bytes of Redis each", f"{each:.0f}", each < 500)
    report_memory("monitor, all waiting", sizes)


def inference(new_stage: Stages, cases: Sequence[Case], model: Path, scratch: Path) -> None:
    """Start-up is left out of both: `predict`'s is the time that it takes over one row."""
    notes = [{"referral_id": n, "text": case.note.text} for n, case in enumerate(cases[:NOTES])]
    files = [write_cases(cases[:rows], scratch / f"{rows}.csv") for rows in (1, NOTES)]
    for threads in (1, 2):
        options = "--model", model, "--out", scratch / "out.csv", "--threads", threads
        start_up, whole = (triagewatch("predict", file, *options).seconds for file in files)
        offline, site = (NOTES - 1) / (whole - start_up), with_model(new_stage(), model)
        site.publish(message(site.topics.referrals, note) for note in notes)
        with site.running("inference", threads=threads):
            started, head_start = wait_until(site.predictions, every=0.02), site.predictions()
            ended = wait_until(lambda: site.predictions() >= NOTES)  # noqa: B023
        live = (NOTES - head_start) / (ended - started)
        figure = f"{live / offline:.0%} ({live:.0f} against {offline:.0f} a second)"
        report.target(f"85% of `predict`, {threads} thread(s)", figure, live >= 0.85 * offline)


def latency(site: LiveSite, cases: Sequence[Case]) -> None:
    """From a producer's `send` to a consumer's having the prediction."""
    consumer, publisher, delays = site.broker.consumer(), Publisher(site.broker), []
    consumer.subscribe([site.topics.predictions])
    with closing(consumer), closing(publisher), site.running("inference"):
        for number, case in enumerate(cases[: PACED_REFERRALS + 1]):
            sent_at = time.perf_counter()
            referral = {"referral_id": number, "text": case.note.text}
            publisher.publish([message(site.topics.referrals, referral)])
            while not (records := poll(consumer, 1, 1000)):
                pass
            assert json.loads(records[0].value)["predicted"]
            delays.append(time.perf_counter() - sent_at)
            time.sleep(max(0, PACE_SECONDS - delays[-1]))
    median, slow = 1000 * np.percentile(delays[1:], [50, 99])  # the first waits for the start
    report.target(
        "99th percentile under 150 ms", f"{slow:.0f} ms (median {median:.0f})", slow < 150
    )


def flood(site: LiveSite, others: Sequence[Case], cases: Sequence[Case]) -> None:
    """Ordinary notes, one a second, from just after the longest notes that are allowed."""
    text, topic = " ".join(case.note.text for case in others), site.topics.referrals
    consumer, delays = site.broker.consumer(), []
    consumer.subscribe([site.topics.predictions])

    def delay_of(number: int) -> float:
        sent_at = time.perf_counter()
        site.publish([message(topic, {"referral_id": number, "text": cases[number].note.text})])
        while all(
            json.loads(r.value)["referral_id"] != str(number) for r in poll(consumer, 500, 20)
        ):
            pass
        return time.perf_counter() - sent_at

    with closing(consumer), site.running("inference"):
        delay_of(0)
        long_notes = (text[1000 * n :][:MAX_TEXT_LENGTH] for n in range(FLOOD))
        site.publish(
            message(topic, {"referral_id": f"long {n}", "text": t})
            for n, t in enumerate(long_notes)
        )
        began = time.perf_counter()
        while not delays or site.predictions() <= FLOOD + len(delays):
            delays.append(delay_of(len(delays) + 1))
            time.sleep(max(0, 1 - delays[-1]))
    figure = f"{max(delays):.1f} s at most, in a flood of {time.perf_counter() - began:.0f} s"
    report.target(f"a few seconds behind {FLOOD} long notes", figure, max(delays) < 3)


def updates(new_stage: Stages, cases: Sequence[Case], model: Path) -> None:
    """Raw ADT, ten messages a visit. Then one more update, to a worker that has just started."""
    site = with_model(new_stage(), model)

    def adt(visit: int, step: int, key: str) -> Outgoing:
        header = f"MSH|^~\\&|EHR|North|||2025030314{step:02}||ADT^A0{8 if step else 4}|{step}|P|2.5"
        note = f"NTE|1||{step}" if step >= 10 else f"OBX|1|TX|8661-1||{cases[visit].note.text}"
        return Outgoing(
            site.topics.referrals, key, f"{header}\rPV1|1|E{'|' * 17}{visit}\r{note}".encode()
        )

    def read() -> int:
        return sum(site.cluster.committed("inference").values())

    visits = RECORDS_REMEMBERED // 10
    site.publish(adt(n // 10, n % 10, key=str(n // 10)) for n in range(10 * visits))
    with site.running("inference") as service:
        started, head_start = wait_until(read), read()
        rate = (10 * visits - head_start) / (wait_until(lambda: read() == 10 * visits) - started)
        megabytes = service.memory_info().rss / 1e6
    with site.running("inference"):
        wait_until(lambda: site.cluster.has_members("inference"))
        started = time.perf_counter()
        site.publish([adt(1000, 10, key="any")])
        waited = wait_until(lambda: site.predictions() > visits) - started
    row = f"{rate:,.0f}", f"{megabytes:.0f}", f"{waited:.0f}"
    columns = "records a second", "MB", "seconds to the first update after a restart"
    report.table(f"{10 * visits:,} ADT messages", columns, [row])


def memory(new_stage: Stages, cases: Sequence[Case], model: Path) -> None:
    site = with_model(new_stage(), model)
    texts = islice(cycle(case.note.text for case in cases), MILLION)
    site.publish(
        message(site.topics.referrals, {"referral_id": number, "text": text})
        for number, text in enumerate(texts)
    )
    with site.running("retrain") as service:
        sizes = memory_of(service, lambda: sum(site.cluster.committed("retrain").values()))
    report_memory("retrain", sizes)
    with site.running("inference", threads=1) as service:
        report_memory("inference", memory_of(service, site.predictions))
    site = new_stage()
    site.publish(site.outcomes(MILLION // 2, days_ago=20))
    with site.running("monitor") as service:
        report_memory("monitor", memory_of(service, lambda: 2 * site.store.state().counts.judged))


def memory_of(service: psutil.Process, records: Callable[[], int]) -> list[float]:
    """Megabytes after each fifth of a million records."""
    sizes = []
    for fifth in range(1, 6):
        wait_until(lambda: records() >= fifth * MILLION // 5, every=0.5)  # noqa: B023
        sizes.append(service.memory_info().rss / 1e6)
    return sizes


def report_memory(name: str, sizes: list[float]) -> None:
    figure = ", ".join(f"{size:.0f}" for size in sizes) + " MB"
    report.target(f"flat memory, {name}", figure, sizes[-1] <= FLAT * sizes[0])


def with_model(site: LiveSite, model: Path) -> LiveSite:
    Registry(site.home).add(model, Author("benchmark"))
    return site


def main() -> None:
    folder, parts = data.arguments(
        __doc__, ["monitor", "text", "backlog", "inference", "updates", "memory"]
    )
    cases = data.neiss(folder)
    with servers() as new_stage, TemporaryDirectory() as name:
        scratch = Path(name)
        past = write_cases(cases[:2000], scratch / "past.csv")
        if "monitor" in parts:
            monitor(new_stage)
        if "text" in parts:
            monitor_with_text(new_stage, cases)
        if "backlog" in parts:
            backlog(new_stage)
        if "inference" in parts:
            model = scratch / "bert"
            triagewatch("train", past, "--encoder", data.BERT, "--out", model)
            print(f"\nbert-base at depth {read_manifest(model).depth}")
            inference(new_stage, cases[2000:], model, scratch)
            latency(with_model(new_stage(), model), cases[2000 + NOTES :])
            flood(with_model(new_stage(), model), cases[-10_000:], cases[2000:])
        model = scratch / "small"  # as the service around it is what is measured
        if "updates" in parts or "memory" in parts:
            triagewatch("train", past, "--encoder", data.MINILM, "--depth", 1, "--out", model)
        if "updates" in parts:
            updates(new_stage, cases, model)
        if "memory" in parts:
            memory(new_stage, cases, model)


if __name__ == "__main__":
    main()
