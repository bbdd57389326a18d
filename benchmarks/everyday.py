"""Every other command, start to finish: on a little input, the usual amount, and ten times that."""

import json
import os
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.harness import report
from benchmarks.harness.commands import triagewatch, write_cases
from benchmarks.harness.live_site import servers, wait_until
from benchmarks.inputs import data
from classifier.cases import Case

ROUNDS = 5
START_SECONDS = 0.5


def write_hl7(cases: Sequence[Case], path: Path) -> Path:
    messages = (
        f"MSH|^~\\&|App|North|||202503031430||REF^I12|{n}|P|2.5\rRF1|P|R||||{n}^App\r"
        f"PID|1||{n}||Patient^Test||19500304|F\rNTE|1||{case.note.text}\r"
        for n, case in enumerate(cases)
    )
    path.write_text("".join(messages), newline="")
    return path


def write_fhir(cases: Sequence[Case], path: Path) -> Path:
    request = {"resourceType": "ServiceRequest", "status": "active", "authoredOn": "2025-03-03"}
    lines = (request | {"id": str(n), "note": [{"text": c.note.text}]} for n, c in enumerate(cases))
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


def start_up(model: Path) -> None:
    """The median of five, on a site whose services have run."""
    with servers() as new_stage:
        site, rows = new_stage(), []
        os.environ |= site.environment()
        triagewatch("models", "add", model)
        site.publish(site.outcomes(5000, days_ago=1))
        with site.running("all"):
            wait_until(
                lambda: site.store.state().counts.judged and site.cluster.committed("retrain")
            )
        quick = (
            "--help",
            "status",
            "models list",
            "schema",
            "dead-letters list",
            "doctor",
            "erase a",
        )
        for command in quick:
            seconds = median(triagewatch(*command.split()).seconds for _ in range(ROUNDS))
            rows.append((command, f"{seconds:.2f}"))
            if command in quick[:2]:
                report.target(f"{command} in half a second", rows[-1][1], seconds < START_SECONDS)
    report.table("Commands that read no file", ("command", "seconds"), rows)


def files(cases: Sequence[Case], model: Path, scratch: Path) -> None:
    with_model, new = ("--model", model), ("--out", scratch / "new", "--encoder", data.MINILM)
    send = "send", "referrals"
    jobs: dict[str, tuple[int, Callable[[Sequence[Case], Path], Path], tuple[object, ...]]] = {
        "train": (2000, write_cases, ("train", *new)),
        "predict": (5000, write_cases, ("predict", *with_model)),
        "evaluate --report": (
            5000,
            write_cases,
            ("evaluate", *with_model, "--report", scratch / "r"),
        ),
        "replay": (5000, write_cases, ("replay", *with_model)),
        "send, a table": (20_000, write_cases, send),
        "send, HL7 v2": (20_000, write_hl7, send),
        "send, FHIR": (20_000, write_fhir, send),
    }
    with servers() as new_stage:
        os.environ |= new_stage().environment()
        rows = []
        for name, (usual, write, arguments) in jobs.items():
            sizes = (100, usual, 10 * usual)
            inputs = (write(list(islice(cycle(cases), size)), scratch / "input") for size in sizes)
            costs = [triagewatch(*arguments, file) for file in inputs]
            rows.append(
                (name, f"{usual:,}", *(f"{c.seconds:.1f} s, {c.megabytes:.0f} MB" for c in costs))
            )
    report.table(
        "MiniLM on two cores", ("command", "usual rows", "100 rows", "usual", "ten times"), rows
    )


def main() -> None:
    folder, parts = data.arguments(__doc__, ["start", "files"])
    cases = data.neiss(folder)[::-1]  # the other benchmarks begin with the year's first notes
    with TemporaryDirectory() as name:
        scratch = Path(name)
        past, model = write_cases(cases[:2000], scratch / "past.csv"), scratch / "model"
        triagewatch("train", past, "--encoder", data.MINILM, "--out", model)
        if "start" in parts:
            start_up(model)
        if "files" in parts:
            files(cases[2000:], model, scratch)


if __name__ == "__main__":
    main()
