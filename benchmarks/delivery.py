"""The ways to the EHR, on real Kafka: the HTTP API, results over MLLP, and a second worker."""

import asyncio
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import numpy as np
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from benchmarks.harness import report
from benchmarks.harness.commands import triagewatch, write_cases
from benchmarks.harness.live_site import LiveSite, message, servers, wait_until
from benchmarks.inputs import data
from benchmarks.live import Stages, with_model
from classifier.cases import Case
from classifier.model_folder import read_manifest
from streams.kafka.topics import ROLES
from tests.servers.hapi.receiver import HapiReceiver
from tests.servers.ports import LOOPBACK, free_port

TOKEN = "a-secret-for-the-benchmark"
WARM_UP = 20
BACKLOG = 10_000
FORMS = ("JSON", "HL7", "FHIR")
SECONDS = 30


def body_of(form: str, referral_id: str, text: str) -> dict[str, object]:
    if form == "JSON":
        return {"json": {"referral_id": referral_id, "text": text}}
    if form == "FHIR":
        request = {"resourceType": "ServiceRequest", "id": referral_id, "status": "active"}
        return {"json": request | {"intent": "order", "reasonCode": [{"text": text}]}}
    header = f"MSH|^~\\&|EHR|North|||||ADT^A04|{referral_id}|P|2.5"
    return {"data": f"{header}\rPV1|1|E{'|' * 17}{referral_id}\rOBX|1|TX|8661-1||{text}"}


async def offer(port: int, form: str, rate: int, cases: Sequence[Case]) -> list[float]:
    """Each is timed from when it was due, so that a slow answer hides no wait behind it."""

    async def ask(number: int, due: float) -> float:
        body = body_of(form, f"{form}{rate}-{number}", cases[number].note.text)
        async with session.post(f"http://{LOOPBACK}:{port}/referrals", **body) as response:
            await response.read()
        return time.perf_counter() - due if response.status == 200 else np.inf

    headers, unlimited = {"Authorization": f"Bearer {TOKEN}"}, aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(headers=headers, connector=unlimited) as session:
        began, asked = time.perf_counter(), []
        for number in range(len(cases)):
            await asyncio.sleep((due := began + number / rate) - time.perf_counter())
            asked.append(asyncio.create_task(ask(number, due)))
        return (await asyncio.gather(*asked))[WARM_UP:]


def api(site: LiveSite, cases: Sequence[Case], depth: int, loads: list[tuple[str, int]]) -> None:
    """With the monitor and the retraining worker running too."""
    port, rows = free_port(), []
    with ExitStack() as services:
        for role in ("inference", "monitor", "retrain"):
            services.enter_context(site.running(role, threads=1))
        services.enter_context(site.launched("serve", "--port", str(port), api_token=TOKEN))
        wait_until(lambda: is_open(port) and all(map(site.cluster.has_members, ROLES)))
        for form, rate in loads:
            delays = 1000 * np.array(asyncio.run(offer(port, form, rate, cases[: rate * SECONDS])))
            median, slow = np.percentile(delays, [50, 99], method="higher")
            rows.append((form, rate, f"{median:.0f}", f"{slow:.0f}", np.isinf(delays).sum()))
            if rate == 10:
                report.target(f"99th percentile under 100 ms, {form}", f"{slow:.0f} ms", slow < 100)
            elif rate == 200:
                report.target(
                    f"200 a second, {form}",
                    f"{rows[-1][-1]} not answered",
                    np.isfinite(delays).all(),
                )
    columns = "format", "a second", "median, ms", "99th percentile", "not answered"
    report.table(f"POST /referrals, MiniLM at depth {depth}", columns, rows)


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def workers(new_stage: Stages, cases: Sequence[Case], model: Path) -> LiveSite:
    """Timed from when the whole backlog is on the topic. Returns a site with its predictions."""
    rates = []
    for count in (1, 2):
        site = with_model(new_stage(), model)
        with ExitStack() as stack:
            running = [
                stack.enter_context(site.running("inference", threads=1)) for _ in range(count)
            ]
            wait_until(lambda: members_of(site) == count)  # noqa: B023
            notes = [
                {"referral_id": n, "text": case.note.text} for n, case in enumerate(cases[:BACKLOG])
            ]
            site.publish(message(site.topics.referrals, note) for note in notes)
            started, head_start = time.perf_counter(), site.predictions()
            ended = wait_until(lambda: site.predictions() >= BACKLOG)  # noqa: B023
            assert all(each.is_running() for each in running)
        rates.append((BACKLOG - head_start) / (ended - started))
    rows = [(n, f"{rate:,.0f}", f"{rate / rates[0]:.2f}") for n, rate in enumerate(rates, start=1)]
    report.table(f"{BACKLOG:,} referrals", ("workers, a thread each", "a second", "times"), rows)
    return site


def members_of(site: LiveSite) -> int:
    name = site.broker.group("inference")
    with suppress(KafkaError), KafkaAdminClient(bootstrap_servers=site.kafka) as admin:
        group = admin.describe_groups([name])[name]
        return len(group["members"]) * (group["group_state"] == "Stable")
    return 0


def results(site: LiveSite, scratch: Path) -> None:
    def done() -> int:
        return sum(site.cluster.committed("results").values())

    with (
        HapiReceiver(scratch / "ehr") as ehr,
        site.running("results", results_to=f"mllp://{ehr.address}"),
    ):
        started, head_start = wait_until(done), done()
        rate = (BACKLOG - head_start) / (wait_until(lambda: done() >= BACKLOG, 0.5) - started)
        print(f"\n{len(ehr.results):,} results of {BACKLOG:,} predictions, at {rate:,.0f} a second")


def main() -> None:
    folder, parts = data.arguments(__doc__, ["api", "shallow", "backlog"])
    cases = data.neiss(folder)
    with servers() as new_stage, TemporaryDirectory() as name:
        past, model = write_cases(cases[:2000], Path(name) / "past.csv"), Path(name) / "model"
        triagewatch("train", past, "--encoder", data.MINILM, "--out", model)
        depth = read_manifest(model).depth
        if "api" in parts:
            loads = [*((form, 10) for form in FORMS), ("JSON", 200)]
            api(with_model(new_stage(), model), cases[2000:], depth, loads)
        if "shallow" in parts:  # so that the service is measured, on cores too slow for the model
            small = Path(name) / "small"
            triagewatch("train", past, "--encoder", data.MINILM, "--depth", 1, "--out", small)
            api(with_model(new_stage(), small), cases[2000:], 1, [(form, 200) for form in FORMS])
        if "backlog" in parts:
            results(workers(new_stage, cases[2000:], model), Path(name))


if __name__ == "__main__":
    main()
