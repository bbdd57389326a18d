"""Delays and false incidents on the NEISS notes, with the monitor's default settings."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import geometric_mean, median

import numpy as np

from benchmarks.harness import report
from benchmarks.harness.logs import (
    AFTER,
    BEFORE,
    RUNS,
    Bench,
    Change,
    delay,
    incidents,
    run_parts,
    signals_of,
)
from benchmarks.inputs import changes
from classifier.calibration.calibration import Calibration
from schemas import DriftEvent
from streams.monitoring.rules import MonitorRules
from streams.times import DAY

PEERS = {"cddm": 10, "hddm_a": 3, "rddm": 2}  # and how many times quicker ours must be
CHANGES = {
    "new policy": changes.random_tree,
    "30% go up one level": changes.moved(0.3, -1),
    "30% go down one level": changes.moved(0.3, +1),
    '"HEAD" to priority 1': changes.head_injuries,
    "age 75 and over to priority 1": changes.elderly,
}


def median_delays(
    bench: Bench, change: Change, peers: bool, with_text: bool = True
) -> dict[str, float]:
    found: dict[str, list[int]] = {}
    for rows, chance in bench.runs(BEFORE + AFTER):
        events = bench.monitor(
            rows, bench.changed(rows, change, chance), with_text=with_text, signals=peers
        )
        found.setdefault("ours", []).append(delay(incidents(events)))
        for peer in PEERS if peers else ():
            found.setdefault(peer, []).append(delay(signals_of(events, peer)))
    return {name: median(delays) for name, delays in found.items()}


def delays(bench: Bench) -> None:
    medians = {name: median_delays(bench, change, peers=True) for name, change in CHANGES.items()}
    means = {who: geometric_mean(m[who] for m in medians.values()) for who in ("ours", *PEERS)}
    rows = [
        (name, *(f"{n:.0f}" for n in m.values()))
        for name, m in {**medians, "geometric mean": means}.items()
    ]
    report.table(f"{bench.name}: median labels to the alarm", ("change", *means), rows)
    for peer, wanted in PEERS.items():
        ratio = means[peer] / means["ours"]
        report.target(f"{wanted}x quicker than {peer}", f"{ratio:.1f}x", ratio >= wanted)
    slower = [name for name, m in medians.items() if m["ours"] > min(m.values())]
    report.target("on no change slower than the best peer", str(slower), not slower)
    plain = [
        median_delays(bench, each, False, with_text=False)["ours"] for each in CHANGES.values()
    ]
    print("  without the notes:", plain)


def case_mix(bench: Bench) -> None:
    weights = {
        "harder cases": (1 - bench.probabilities.max(axis=1)) ** 2,
        "five times the elderly": np.where(bench.notes.ages >= 65, 5.0, 1.0),
    }
    table = []
    for name, weight in weights.items():
        fired = []
        for rows, chance in bench.runs(BEFORE + AFTER):
            rows[BEFORE:] = chance.choice(
                len(weight), AFTER, replace=False, p=weight / weight.sum()
            )
            events = bench.monitor(rows, bench.notes.labels[rows], signals=True)
            found = [incidents(events), *(signals_of(events, peer) for peer in PEERS)]
            found.append([event for event in events if event.kind == "virtual"])
            fired.append([delay(each) < AFTER for each in found])
        shares = np.mean(fired, axis=0)
        table.append((name, *(f"{share:.0%}" for share in shares)))
        report.target(f"{name}: an incident in at most 10% of runs", table[-1][1], shares[0] <= 0.1)
    report.table(
        f"{bench.name}: runs that fire", ("case mix", "ours", *PEERS, "virtual warning"), table
    )


def steady_runs(bench: Bench, count: int = RUNS) -> list[list[DriftEvent]]:
    return [bench.monitor(rows, bench.notes.labels[rows]) for rows, _ in bench.runs(20_000, count)]


def false_incidents(runs: Sequence[Sequence[DriftEvent]]) -> float:
    """In 100,000 labels."""
    return 5 * np.mean([len(incidents(events)) for events in runs])


def with_late_labels(bench: Bench, manner: str) -> float:
    found = []
    for rows, chance in bench.runs(20_000, RUNS // 2):
        labels = bench.notes.labels[rows]
        received = 1.7e9 + np.sort(chance.random(len(rows))) * 110 * DAY
        late = received + 2 * DAY if manner == "two days" else (received // (7 * DAY) + 1) * 7 * DAY
        overridden = (labels != bench.probabilities[rows].argmax(axis=1)) & (manner != "missing")
        if manner == "missing":
            labels[chance.random(len(rows)) < 0.2] = -1
        times = {"received_at": received, "labelled_at": np.where(overridden, late, received + 600)}
        found.append(
            len(
                incidents(
                    bench.monitor(rows, labels, **{k: t.astype(int) for k, t in times.items()})
                )
            )
        )
    return 5 * np.mean(found)


def calibrated_on_200(bench: Bench) -> float:
    rates, scores = [], np.log(bench.probabilities + 1e-12)
    for rows, _ in bench.runs(20_200):
        few, rest = rows[:200], rows[200:]
        rough = replace(
            bench, probabilities=Calibration.fit(scores[few], bench.notes.labels[few]).apply(scores)
        )
        rates.append(len(incidents(rough.monitor(rest, bench.notes.labels[rest]))))
    return 5 * np.mean(rates)


def year(bench: Bench) -> None:
    events = bench.monitor(np.arange(len(bench.probabilities)), bench.notes.labels, signals=True)
    peers = {peer: len(signals_of(events, peer)) for peer in PEERS}
    print(f"{bench.name}, the year in date order; signals {peers}")
    for event in (each for each in events if each.scope == "incident"):
        print(f"  {event.position:,} {event.level} ({event.kind}): {event.summary}")


def steady(bench: Bench) -> None:
    runs = steady_runs(bench, 2 * RUNS)
    every = [event for events in runs for event in events]
    opened = {event.incident_id: event.position for event in incidents(every)}
    lasted = sorted(e.position - opened[e.incident_id] for e in incidents(every, "resolved"))
    harm = sum((event.level, event.kind) == ("warning", "degraded") for event in every)
    print(f"{bench.name}: of {len(opened)} false incidents, some resolved after {lasted}")
    print(f"  false `degraded` warnings in 100,000: {5 * harm / len(runs):.2f}")
    for name, rate in {
        "a steady stream": false_incidents(runs),
        "overrides two days late": with_late_labels(bench, "two days"),
        "overrides in weekly batches": with_late_labels(bench, "weekly"),
        "a fifth of labels never come": with_late_labels(bench, "missing"),
        "calibrated on 200 cases": calibrated_on_200(bench),
    }.items():
        report.target(f"at most 1 false incident in 100,000, {name}", f"{rate:.2f}", rate <= 1)


def lifecycles(bench: Bench) -> None:
    table = []
    for name, change in CHANGES.items():
        lasting, reverted, warnings = [], [], []
        for rows, chance in bench.runs(20_000, RUNS // 2):
            events = bench.monitor(rows, bench.changed(rows, change, chance))
            kinds = [event.kind for event in incidents(events)]
            lasting.append(kinds == ["real"] and not incidents(events, "resolved"))
            warnings.append(len(incidents(events, "warning")))
            events = bench.monitor(rows, bench.changed(rows, change, chance, until=BEFORE + 6000))
            resolved = [e.position > BEFORE + 6000 for e in incidents(events, "resolved")]
            reverted.append(len(incidents(events)) == 1 and resolved == [True])
        table.append(
            (
                name,
                f"{np.mean(lasting):.0%}",
                f"{np.mean(warnings):.1f}",
                f"{np.mean(reverted):.0%}",
            )
        )
    header = (
        "change",
        "lasting: one drift",
        "times it was redrawn",
        "reverted: one drift, one resolved",
    )
    report.table(f"{bench.name}: runs of 20,000 with the right events", header, table)

    for power in (1.5, 2, 3):
        sharp = bench.probabilities**power
        proud, right = replace(bench, probabilities=sharp / sharp.sum(axis=1, keepdims=True)), []
        for rows, chance in bench.runs(BEFORE + AFTER):
            found = incidents(
                proud.monitor(rows, bench.changed(rows, changes.head_injuries, chance))
            )
            right.append(
                [(e.kind, e.position > BEFORE) for e in found]
                == [("miscalibrated", False), ("real", True)]
            )
        name = f'overconfident (power {power}): one miscalibrated incident, then "HEAD" found'
        report.target(name, f"{np.mean(right):.0%} of runs", np.mean(right) >= 0.9)


def copied_labels(bench: Bench) -> None:
    limit, table = 10_000, []
    for share in (0.0, 0.1):
        found, warned = [], []
        for rows, chance in bench.runs(BEFORE + limit, RUNS // 2):
            labels, blind = (
                bench.changed(rows, changes.head_injuries, chance),
                chance.random(len(rows)) < share,
            )
            copied = ~blind & (chance.random(len(rows)) < 0.8)
            labels[copied] = bench.probabilities[rows[copied]].argmax(axis=1)
            events = bench.monitor(rows, labels, blind=blind)
            found.append(delay(incidents(events), limit))
            warned.append(any(event.detector == "agreement" for event in events))
        table.append(
            (
                share,
                f"{np.mean(np.array(found) < limit):.0%}",
                median(found),
                f"{np.mean(warned):.0%}",
            )
        )
    header = "blind share", f"found in {limit:,}", "median delay", "warned of agreement"
    report.table(f'{bench.name}: "HEAD" with 80% of the other labels copied', header, table)


def settings(bench: Bench) -> None:
    table = []
    for floor in (300, 1000, 30_000):
        own = replace(bench, rules=MonitorRules(labels_between_false_alarms=floor))
        medians = [median_delays(own, change, peers=False)["ours"] for change in CHANGES.values()]
        table.append(
            (floor, f"{false_incidents(steady_runs(own)):.2f}", *(f"{n:.0f}" for n in medians))
        )
    report.table(f"{bench.name}: the setting", ("floor", "false in 100,000", *CHANGES), table)


if __name__ == "__main__":
    run_parts(__doc__, delays, case_mix, steady, year, lifecycles, copied_labels, settings)
