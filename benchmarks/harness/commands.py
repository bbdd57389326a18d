"""Runs `triagewatch` as a user would, and measures it from outside."""

import csv
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from classifier.cases import Case

SAMPLE_SECONDS = 0.02


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def triagewatch(*arguments: object, **settings: str) -> Cost:
    environment = os.environ | {f"TRIAGEWATCH_{k.upper()}": v for k, v in settings.items()}
    return run([sys.executable, "-m", "triagewatch", *map(str, arguments)], environment)


def run(command: Sequence[str], environment: dict[str, str] | None = None) -> Cost:
    """Memory is sampled, because the kernel's peak for a child starts at its parent's."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
    while True:
        try:
            output, _ = process.communicate(timeout=SAMPLE_SECONDS)
            break
        except subprocess.TimeoutExpired:
            peak = max(peak, process.memory_info().rss)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - started, peak / 1e6, output)


def write_cases(cases: Sequence[Case], path: Path) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *((c.note.text, c.label) for c in cases)])
    return path
