"""Prints results as Markdown, ready for the docs."""

import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title} ({_processor()})\n")
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def target(name: str, figure: str, met: bool) -> None:
    print(f"{'met' if met else 'MISSED'}: {name}: {figure}", flush=True)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return platform.processor()
    text = info.read_text()
    name = re.search(r"model name\s*: (.*)", text)
    return f"{name[1] if name else platform.machine()}, {'with' if 'vnni' in text else 'no'} VNNI"
