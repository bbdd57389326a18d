"""The detectors and `triagewatch monitor`, beside a loop over River's HDDM-A."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from river.drift import binary

from benchmarks.harness import report
from benchmarks.harness.commands import run, triagewatch
from benchmarks.inputs import data
from detectors import CDDM, HDDMA, RDDM, BettingDetector

ROWS, FEW_ROWS, ONE_BY_ONE, ROUNDS = 1_000_000, 2000, 100_000, 3
RIVER_LOOP = """
import csv, sys
from river.drift import binary
rows, detector = csv.reader(open(sys.argv[1])), binary.HDDMA()
next(rows)
for row in rows:
    probabilities = list(map(float, row[-5:]))
    detector.update(probabilities.index(max(probabilities)) + 1 != int(row[-6]))
"""


def outcomes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """A calibrated model, until a third of the labels move a level halfway."""
    chance = np.random.default_rng(0)
    rows = chance.dirichlet([0.3] * 5, count)
    moved = (chance.random(count) < 0.3) & (np.arange(count) > count / 2)
    return rows, (chance.multinomial(1, rows).argmax(axis=1) - moved).clip(0)


def nanoseconds_each(work: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return 1e9 * min(times) / ONE_BY_ONE


def detectors() -> None:
    rows, labels = outcomes(ONE_BY_ONE)
    pairs = list(zip(rows, labels.tolist(), strict=True))
    errors, river = (rows.argmax(axis=1) != labels).tolist(), binary.HDDMA()
    theirs = nanoseconds_each(lambda: [river.update(error) for error in errors])
    table = [("River's HDDM-A", "", f"{theirs:.0f}")]
    for detector in (CDDM(), HDDMA(), RDDM(), BettingDetector(ranks=range(5))):
        many = nanoseconds_each(lambda d=detector: d.update_many(rows, labels))
        single = nanoseconds_each(lambda d=detector: [d.update(*pair) for pair in pairs])
        table.append((detector.name, f"{many:.0f}", f"{single:.0f}"))
        if detector.name != "betting":
            name = f"{detector.name}: update_many 10x River, update no slower"
            figure = f"{theirs / many:.0f}x, {theirs / single:.2f}x"
            report.target(name, figure, theirs >= max(10 * many, single))
    report.table("Nanoseconds an outcome", ("detector", "update_many", "update"), table)


def log_file(folder: Path, count: int, times: bool) -> Path:
    rows, labels = outcomes(count)
    columns = {"referral_id": pl.int_range(count, eager=True)}
    if times:
        received = pl.Series(1_700_000_000_000 + 60_000 * np.arange(count)).cast(pl.Datetime("ms"))
        columns |= {"received_at": received, "labelled_at": received.dt.offset_by("20m")}
    named = {f"p_{level + 1}": rows[:, level] for level in range(5)}
    pl.DataFrame({**columns, "label": labels + 1, **named}).write_csv(
        folder / "log.csv", float_precision=4, datetime_format="%Y-%m-%dT%H:%M:%SZ"
    )
    return folder / "log.csv"


def files() -> None:
    with TemporaryDirectory() as folder:
        small = log_file(Path(folder), FEW_ROWS, times=True)
        seconds = sorted(triagewatch("monitor", small, "--json").seconds for _ in range(ROUNDS))[1]
        report.target("a small file in under 2 s", f"{seconds:.2f} s", seconds < 2)
        for times in (False, True):
            file = log_file(Path(folder), ROWS, times)
            ours = min(triagewatch("monitor", file, "--json") for _ in range(2))
            theirs = min(run([sys.executable, "-c", RIVER_LOOP, str(file)]) for _ in range(2))
            name = f"{ROWS:,} rows {'with' if times else 'without'} times: no slower, under 1 GB"
            figure = f"{ours.seconds:.1f} s against {theirs.seconds:.1f} s, {ours.megabytes:.0f} MB"
            report.target(name, figure, ours.seconds <= theirs.seconds and ours.megabytes < 1000)
            noisy = triagewatch("monitor", file, "--json", "--signals")
            events = noisy.output.count("\n")
            print(f"  with --signals: {noisy.seconds:.1f} s for {events:,} events")


if __name__ == "__main__":
    parts = {"detectors": detectors, "files": files}
    for part in data.arguments(__doc__, list(parts))[1]:
        parts[part]()
