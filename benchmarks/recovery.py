"""Excess errors after a change of policy: the whole loop, in a replay, against other ways."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count, product
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

from benchmarks.harness import report
from benchmarks.harness.commands import triagewatch, write_cases
from benchmarks.harness.logs import Change
from benchmarks.inputs import changes, data
from benchmarks.inputs.changes import Notes
from classifier.cases import Case
from classifier.serving.classifier import Classifier
from classifier.training.config import MIN_CASES
from detectors import CDDM, Status

PAST, BEFORE, AFTER, PERIOD, SEEDS, DEPTH = 2000, 1000, 5000, 2000, range(3), 4
CHANGES = {
    "new policy": changes.random_tree,
    '"HEAD" to priority 1': changes.head_injuries,
    "age 75 and over to priority 1": changes.elderly,
    "every label down one level": changes.moved(1.0, +1),
}
FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "recovery.png"


class Lab:
    """Trains and replays with the real commands, on one core each."""

    def __init__(self, notes: Notes, scratch: Path) -> None:
        self.notes, self._scratch, self._names = notes, scratch, count()
        self.first = self.train(self.cases(np.arange(PAST), notes.labels[:PAST]))

    def path(self, suffix: str = "") -> Path:
        return self._scratch / f"{next(self._names)}{suffix}"

    def cases(self, rows: np.ndarray, labels: np.ndarray) -> list[Case]:
        pairs = zip(rows, labels, strict=True)
        return [replace(self.notes.cases[row], label=str(label + 1)) for row, label in pairs]

    def train(self, cases: Sequence[Case], parent: Path | None = None) -> Path:
        start = ("--from", parent) if parent else ("--encoder", data.MINILM, "--depth", DEPTH)
        file, out = write_cases(cases, self.path(".csv")), self.path()
        triagewatch("train", file, *start, "--out", out, threads="1", urgency="1,2,3,4,5")
        return out

    def replay(self, cases: Sequence[Case]) -> pl.DataFrame:
        file, out = write_cases(cases, self.path(".csv")), self.path(".csv")
        triagewatch("replay", file, "--model", self.first, "--out", out, threads="1")
        return pl.read_csv(out, schema_overrides={"model_version": pl.String})

    def errors_in_a_replay(self, cases: Sequence[Case]) -> np.ndarray:
        replayed = self.replay(cases)
        return (replayed["predicted"] != replayed["label"]).fill_null(True).to_numpy()

    def sample(
        self, size: int, chance: np.random.Generator, weights: np.ndarray | None = None
    ) -> np.ndarray:
        odds = None if weights is None else weights[PAST:] / weights[PAST:].sum()
        return PAST + chance.choice(len(self.notes.labels) - PAST, size, replace=False, p=odds)


def answers(model: Path, cases: Sequence[Case]) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities, and whether each prediction is wrong."""
    classifier = Classifier.load(model, threads=1)
    rows = classifier.predict([case.note for case in cases]).probabilities
    predicted = np.array(classifier.manifest.scale.classes)[rows.argmax(axis=1)]
    return rows, np.isnan(rows[:, 0]) | (predicted != np.array([case.label for case in cases]))


def papers_loop(lab: Lab, stream: Sequence[Case]) -> np.ndarray:
    """CDDM, then fine-tuning on the cases since its warning, once there are enough. No gate."""
    model, wrong = lab.first, []
    while rest := stream[len(wrong) :]:
        rows, errors = answers(model, rest)
        statuses, spans, _ = CDDM().scan(rows, [int(case.label) - 1 for case in rest])
        drifts = np.flatnonzero(statuses == Status.DRIFT)
        onset = drifts[0] + 1 - spans[drifts[0]] if len(drifts) else len(rest)
        end = max(drifts[0] + 1, onset + MIN_CASES) if len(drifts) else len(rest)
        wrong += errors[:end].tolist()
        if end < len(rest):
            model = lab.train(rest[onset:end], model)
    return np.array(wrong)


def periodic(lab: Lab, stream: Sequence[Case]) -> np.ndarray:
    model, wrong = lab.first, []
    for start in range(0, len(stream), PERIOD):
        if start:
            model = lab.train(stream[start - PERIOD : start], model)
        wrong += answers(model, stream[start : start + PERIOD])[1].tolist()
    return np.array(wrong)


def changed_stream(
    lab: Lab, change: Change, chance: np.random.Generator
) -> tuple[np.ndarray, list[Case], np.ndarray]:
    """Its rows and cases, and the errors after the change of a model that knew it all along."""
    rows, new = lab.sample(BEFORE + AFTER, chance), change(lab.notes, chance)
    stream = lab.cases(rows, np.concatenate([lab.notes.labels[rows[:BEFORE]], new[rows[BEFORE:]]]))
    ideal = lab.train(lab.cases(np.arange(PAST), new[:PAST]))
    return rows, stream, answers(ideal, stream[BEFORE:])[1]


def one_run(lab: Lab, name: str, seed: int) -> dict[str, np.ndarray]:
    """For each way, the running count of errors since the change, beyond the ideal model's."""
    _, stream, ideal = changed_stream(lab, CHANGES[name], np.random.default_rng(seed))
    ways = {
        "ours": lab.errors_in_a_replay(stream),
        "the paper's loop": papers_loop(lab, stream),
        "never": answers(lab.first, stream)[1],
        f"every {PERIOD:,}": periodic(lab, stream),
    }
    curves = {way: np.cumsum(wrong[BEFORE:].astype(int) - ideal) for way, wrong in ways.items()}
    print(name, seed, {way: int(curve[-1]) for way, curve in curves.items()}, flush=True)
    return curves


def pathway_run(lab: Lab, number: int) -> dict[str, tuple[int, int]]:
    """For each way, the excess errors in all, and on the notes that the pathway touches."""
    pathway, chance = changes.PATHWAYS[number], np.random.default_rng(number)
    rows, stream, ideal = changed_stream(lab, pathway, chance)
    touched = lab.notes.matching(pathway.pattern)[rows[BEFORE:]]
    ways = {"ours": lab.errors_in_a_replay(stream), f"every {PERIOD:,}": periodic(lab, stream)}
    excess = {way: wrong[BEFORE:].astype(int) - ideal for way, wrong in ways.items()}
    totals = {way: (int(each.sum()), int(each[touched].sum())) for way, each in excess.items()}
    print(pathway, totals, flush=True)
    return totals


def pathways(lab: Lab) -> None:
    shares = [lab.notes.matching(pathway.pattern).mean() for pathway in changes.PATHWAYS]
    numbers = [number for number, share in enumerate(shares) if share >= 0.01]
    runs = list(on_every_core(partial(pathway_run, lab), numbers))
    totals = np.sum([list(run.values()) for run in runs], axis=0)
    for name, (ours, regular) in zip(("in all", "on the pathways"), totals.T, strict=True):
        target = f"half the excess errors of retraining regularly, {name}"
        # Either can beat the ideal model, and half of a negative total would be an easier mark.
        report.target(target, f"{ours} against {regular}", ours <= min(regular, regular / 2))


def on_every_core(work: Callable, *arguments: Sequence) -> Iterator:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from pool.map(work, *arguments)


def excess_errors(lab: Lab) -> None:
    seeds, names = zip(*product(SEEDS, CHANGES), strict=True)
    runs = list(on_every_core(lambda name, seed: one_run(lab, name, seed), names, seeds))
    curves = {
        name: {
            way: np.mean([run[way] for run in runs[n :: len(CHANGES)]], axis=0) for way in runs[0]
        }
        for n, name in enumerate(CHANGES)
    }
    totals = {
        name: {way: curve[-1] for way, curve in ways.items()} for name, ways in curves.items()
    }
    # Beating the ideal model counts as one excess error.
    means = {way: geometric_mean(max(1, each[way]) for each in totals.values()) for way in runs[0]}
    rows = [
        (name, *(f"{n:.0f}" for n in each.values()))
        for name, each in {**totals, "geometric mean": means}.items()
    ]
    report.table(f"Excess errors in {AFTER:,} referrals", ("change", *means), rows)
    ours, paper, _, regular = means.values()
    fewer = [each["ours"] < each["the paper's loop"] for each in totals.values()]
    halved = [each["ours"] <= each["never"] / 2 for each in totals.values()]
    report.target("fewer than the paper's loop on each", f"{sum(fewer)} of 4", all(fewer))
    report.target("half of the paper's loop", f"{ours / paper:.2f}", ours <= paper / 2)
    report.target("half of never on each", f"{sum(halved)} of 4", all(halved))
    report.target("fewer than retraining regularly", f"{ours / regular:.2f}", ours < regular)
    plot(curves)


def plot(curves: dict[str, dict[str, np.ndarray]]) -> None:
    figure, panels = plt.subplots(2, 2, figsize=(9, 6), sharex=True, layout="constrained")
    for panel, (name, ways) in zip(panels.flat, curves.items(), strict=True):
        for (way, curve), style in zip(ways.items(), ("-", "--", ":", "-."), strict=True):
            panel.plot(curve, style, label=way)
        panel.set_title(name)
    panels[0, 0].legend()
    figure.supxlabel("referrals since the change")
    figure.supylabel("excess errors so far")
    figure.savefig(FIGURE, dpi=80)


def needless_promotions(lab: Lab) -> None:
    def promoted(seed: int, shifted: bool) -> bool:
        chance = np.random.default_rng(seed)
        rows = lab.sample(BEFORE if shifted else 20_000, chance)
        if shifted:
            rows = np.append(
                rows, lab.sample(4000, chance, np.where(lab.notes.ages >= 65, 5.0, 1.0))
            )
        return (
            lab.replay(lab.cases(rows, lab.notes.labels[rows]))["model_version"]
            .drop_nulls()
            .n_unique()
            > 1
        )

    for name, shifted in (("a steady 20,000", False), ("five times the elderly", True)):
        runs = sum(on_every_core(promoted, range(10), [shifted] * 10))
        report.target(f"{name}: a promotion in at most 1 run of 10", str(runs), runs <= 1)


def earlier_cases(lab: Lab) -> None:
    """Should fine-tuning on 400 new cases also use 1,000 from before the onset?"""

    def accuracies(name: str) -> tuple[str, ...]:
        chance = np.random.default_rng(0)
        before, since, test = np.split(lab.sample(4400, chance), [1000, 1400])
        new, old = CHANGES[name](lab.notes, chance), lab.cases(before, lab.notes.labels[before])
        alone = lab.train(lab.cases(since, new[since]), lab.first)
        agreed = [
            case for case, wrong in zip(old, answers(alone, old)[1], strict=True) if not wrong
        ]
        models = [lab.first, alone]
        models += [
            lab.train(extra + lab.cases(since, new[since]), lab.first) for extra in (old, agreed)
        ]
        untouched = new[test] == lab.notes.labels[test]
        wrong = [answers(model, lab.cases(test, new[test]))[1] for model in models]
        return name, *(f"{1 - w.mean():.3f} ({1 - w[untouched].mean():.3f})" for w in wrong)

    header = "change", "stale", "new cases alone", "with all earlier", "with those that still fit"
    rows = on_every_core(accuracies, list(CHANGES)[1:])
    report.table("Accuracy (and on the cases whose label did not change)", header, list(rows))


PARTS = {
    part.__name__: part for part in (earlier_cases, excess_errors, pathways, needless_promotions)
}

if __name__ == "__main__":
    folder, parts = data.arguments(__doc__, list(PARTS))
    with TemporaryDirectory() as scratch:
        lab = Lab(Notes(data.neiss(folder)), Path(scratch))
        for part in parts:
            PARTS[part](lab)
