"""Prediction and adaptation with bert-base on a core, beside ONNX Runtime and the paper's code."""

import json
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch

from benchmarks.harness import report
from benchmarks.harness.commands import triagewatch, write_cases
from benchmarks.inputs import data
from benchmarks.peers.classifiers import OnnxInt8, PaperCode
from classifier.cases import Case
from classifier.serving.classifier import Classifier

CORES = os.sched_getaffinity(0)
PEER_BATCHES = {"short": (8, 32), "long": (1, 4)}  # it gets the better of these
PAPER_EPOCHS = 11  # the fewest that its patience of 10 allows
ROUNDS = 2


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def prediction(kind: str, cases: Sequence[Case], models: dict[str, Path], peer: OnnxInt8) -> None:
    """Ours includes tokenising. The peer is handed the same tokens, ready made."""
    loaded = {name: Classifier.load(folder, threads=1) for name, folder in models.items()}
    notes = [case.note for case in cases]
    readings = [loaded["default"].reader.read(note.text) for note in notes]
    windows = [window for reading in readings for window in reading.windows]
    contenders = {name: partial(model.predict, notes) for name, model in loaded.items()}
    contenders |= {size: partial(peer.predict, windows, size) for size in PEER_BATCHES[kind]}
    rounds = [{name: seconds(work) for name, work in contenders.items()} for _ in range(ROUNDS)]
    rates = {name: len(notes) / min(each[name] for each in rounds) for name in contenders}
    rates["ONNX Runtime int8"] = max(rates.pop(size) for size in PEER_BATCHES[kind])
    paper, some = (
        PaperCode(data.BERT, [note.text for note in notes], 5),
        64 if kind == "short" else 16,
    )
    rates["the paper's code"] = some / seconds(partial(paper.predict, some))

    depths = {name: model.manifest.depth for name, model in loaded.items()}
    rows = [(name, depths.get(name, 12), f"{rate:.3g}") for name, rate in rates.items()]
    tokens = sum(map(len, windows)) / len(notes)
    report.table(
        f"{len(notes)} {kind} notes of {tokens:.0f} tokens",
        ("model", "depth", "notes a second"),
        rows,
    )
    for ours, theirs, wanted in (
        ("default", "ONNX Runtime int8", 2),
        ("full depth", "ONNX Runtime int8", 1.1),
        ("default", "the paper's code", 20),
    ):
        ratio = rates[ours] / rates[theirs]
        report.target(f"{ours}, {wanted}x {theirs}", f"{ratio:.2f}x", ratio >= wanted)

    singles = list(zip(notes, readings, strict=True))[: 100 if kind == "short" else 10]
    mine = median(seconds(partial(loaded["default"].predict, [note])) for note, _ in singles)
    other = median(seconds(partial(peer.predict, r.windows, 8)) for _, r in singles)
    figure = f"{1000 * mine:.1f} ms against {1000 * other:.1f} ms"
    report.target("one note in half of ONNX Runtime's time", figure, mine <= other / 2)


def adaptation(cases: Sequence[Case], model: Path, scratch: Path) -> None:
    file = write_cases(cases, scratch / "local.csv")
    cost = triagewatch("train", file, "--from", model, "--out", scratch / "adapted", "--threads", 1)
    paper = PaperCode(data.BERT, [case.note.text for case in cases], 5)
    epoch = paper.seconds_for_an_nn3_epoch([int(case.label) - 1 for case in cases])
    ratio = PAPER_EPOCHS * epoch / cost.seconds
    figure = f"{cost.seconds:.1f} s against {PAPER_EPOCHS} x {epoch:.0f} s, {ratio:.0f}x"
    report.target("train --from on 1,000 notes, 30x the paper's code", figure, ratio >= 30)
    report.target("its memory under 2.5 GB", f"{cost.megabytes:.0f} MB", cost.megabytes < 2500)


def whole_files(cases: Sequence[Case], model: Path, scratch: Path) -> None:
    os.sched_setaffinity(0, CORES)
    costs = {}
    for rows, threads in ((1500, 1), (15_000, 1), (15_000, 2)):
        file = write_cases(cases[:rows], scratch / "notes.csv")
        options = "--model", model, "--threads", threads, "--out", scratch / "out.csv"
        costs[rows, threads] = triagewatch("predict", file, *options)
    rows = [(*key, f"{cost.seconds:.1f}", f"{cost.megabytes:.0f}") for key, cost in costs.items()]
    report.table("`predict`, start to finish", ("rows", "threads", "seconds", "MB"), rows)
    ratio = costs[15_000, 1].seconds / costs[15_000, 2].seconds
    report.target("two threads, 1.7x one", f"{ratio:.2f}x", ratio >= 1.7)
    peak = max(cost.megabytes for cost in costs.values())
    report.target("serving under 1 GB", f"{peak:.0f} MB", peak < 1000)


def trained(cases: Sequence[Case], test: Sequence[Case], scratch: Path, depth: object) -> Path:
    folder = scratch / f"{len(cases)}-at-depth-{depth}"
    file = write_cases(cases, scratch / "train.csv")
    options = "--encoder", data.BERT, "--depth", depth, "--threads", 1
    cost = triagewatch("train", file, "--out", folder, *options)
    scored = triagewatch("evaluate", write_cases(test, file), "--model", folder, "--json")
    accuracy = json.loads(scored.output)["accuracy"]
    figure = f"{cost.megabytes:.0f} MB, {cost.seconds:.0f} s, accuracy {accuracy:.3f}"
    name = f"train --depth {depth} on {len(cases)} notes, under 2.5 GB"
    report.target(name, figure, cost.megabytes < 2500)
    return folder


if __name__ == "__main__":
    folder, parts = data.arguments(__doc__, ["short", "long", "adaptation", "files"])
    os.sched_setaffinity(0, {min(CORES)})
    torch.set_num_threads(1)
    notes = data.neiss(folder)
    with TemporaryDirectory() as name:
        scratch = Path(name)
        train_at = partial(trained, notes[:2000], notes[20_000:21_000], scratch)
        models = {"default": train_at("auto")}
        if {"short", "long"} & set(parts):
            models["full depth"], peer = train_at(12), OnnxInt8(data.BERT, 5, scratch)
        if "short" in parts:
            prediction("short", notes[40_000:40_600], models, peer)
        if "long" in parts:
            letters = data.mtsamples(folder)
            own = trained(letters[150:450], letters[:150], scratch, "auto")
            prediction("long", letters[:24], models | {"default": own}, peer)
        if "adaptation" in parts:
            adaptation(notes[30_000:31_000], models["default"], scratch)
        if "files" in parts:
            whole_files(notes[45_000:], models["default"], scratch)
