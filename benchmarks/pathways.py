"""Changes that touch a few patients: how soon each is found, and whether it is named."""

from collections import Counter
from statistics import geometric_mean, median

import numpy as np

from benchmarks.harness import report
from benchmarks.harness.logs import BEFORE, RUNS, Bench, delay, incidents, run_parts, signals_of
from benchmarks.inputs.changes import PATHWAYS

LIMIT = 6000


def pathways(bench: Bench) -> None:
    table, medians, named = [], [], []
    for pathway in PATHWAYS:
        delays, right = [], []
        for rows, chance in bench.runs(BEFORE + LIMIT, RUNS // 2):
            events = bench.monitor(rows, bench.changed(rows, pathway, chance), signals=True)
            alarms = [event for event in incidents(events) if event.position > BEFORE]
            delays.append((delay(alarms, LIMIT), delay(signals_of(events, "rddm"), LIMIT)))
            right += [pathway.is_named_by(event.terms) for event in alarms[:1]]
        medians.append([median(each) for each in zip(*delays, strict=True)])
        named += right
        share = bench.notes.matching(pathway.pattern).mean()
        table.append((pathway, f"{share:.1%}", *medians[-1], f"{sum(right)} of {len(right)}"))
    ours, rddm = map(geometric_mean, zip(*medians, strict=True))
    table.append(("geometric mean", "", f"{ours:.0f}", f"{rddm:.0f}", ""))
    header = "pathway", "notes", "ours", "RDDM", "named"
    report.table(f"{bench.name}: median labels to the alarm", header, table)
    report.target("5x sooner than RDDM", f"{rddm / ours:.1f}x", rddm >= 5 * ours)
    report.target("the right term in 90% of alarms", f"{np.mean(named):.0%}", np.mean(named) >= 0.9)


def second_change(bench: Bench) -> None:
    """Each pathway, and 3,000 labels later the next one too."""
    stories = Counter[int]()
    for first, second in zip(PATHWAYS, PATHWAYS[1:] + PATHWAYS[:1], strict=True):
        for rows, chance in bench.runs(BEFORE + 3000 + LIMIT, RUNS // 8):
            labels, later = bench.changed(rows, first, chance), second(bench.notes, chance)[rows]
            moves = (later != bench.notes.labels[rows]) & (np.arange(len(rows)) >= BEFORE + 3000)
            stories[len(incidents(bench.monitor(rows, np.where(moves, later, labels))))] += 1
    share = stories[2] / stories.total()
    report.target(
        f"{bench.name}: two pathways, two incidents", f"{share:.0%} {stories}", share >= 0.9
    )


if __name__ == "__main__":
    run_parts(__doc__, pathways, second_change)
