"""Figures 3 and 4 and Tables 1 and 2 of the CDDM paper (Huggard et al. 2020), with our detector."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.random import default_rng

from benchmarks.harness import report
from benchmarks.inputs import data, paper_streams
from benchmarks.inputs.changes import Notes
from benchmarks.inputs.paper_streams import BERNOULLI_LENGTH, Stream
from benchmarks.peers.paper_learners import ExactForecast, NewLearner, Perceptron, alarms
from detectors import CDDM, HDDMA, RDDM, BettingDetector

FIGURES = Path(__file__).parent.parent / "docs" / "figures"
FIGURE_TRIALS, TABLE_TRIALS = 100, 10  # as in the paper
ACCEPTED_DELAY = 250  # the paper's delay wherever its recall is 0
SURE = 0.99  # a confidence that a tenth of wrong labels cannot justify
SHARES = np.linspace(0, 1, 11)
DETECTORS = {"CDDM": CDDM, "RDDM": RDDM, "HDDM-A": HDDMA, "betting": BettingDetector}
LINES = {"CDDM": "s--C0", "RDDM": "^:C1", "HDDM-A": "x-.C2", "betting": "o-k"}
LEARNERS: dict[str, NewLearner] = {"perceptron": Perceptron, "exact forecast": ExactForecast}
# Precision, recall and delay, in the order of DETECTORS.
PUBLISHED = {
    "MIXED": ((1, 1, 73.12), (0.91, 1, 121.5), (0.91, 1, 87.58)),
    "SINE": ((1, 1, 65.25), (1, 1, 99.58), (0.94, 1, 59.02)),
    "LED": ((0, 0, 250), (0, 0, 250), (0.33, 0.37, 226.8)),
    "CIRCLES": ((0, 0, 250), (0.04, 0.07, 246.03), (0.24, 0.43, 208.37)),
    "REFERRALS": ((0.93, 0.93, 58.88), (1, 0.95, 55.73), (0.96, 0.97, 18.3)),
}
PLACES = (2, 2, 0)  # the decimals of precision, recall and delay


class Score(NamedTuple):
    precision: float
    recall: float
    delay: float
    false_alarms: int


def score(found: np.ndarray, drifts: Sequence[int]) -> Score:
    """Only the first alarm within the accepted delay of a drift is true."""
    lags = [found[(found >= at) & (found < at + ACCEPTED_DELAY)] - at + 1 for at in drifts]
    hits = sum(len(lag) > 0 for lag in lags)
    delay = float(np.mean([lag.min(initial=ACCEPTED_DELAY) for lag in lags]))
    return Score(hits / max(len(found), 1), hits / len(drifts), delay, len(found) - hits)


def percent_fired(streams: Sequence[Stream], learner: NewLearner, detector: str) -> float:
    runs = (
        alarms(stream, learner, DETECTORS[detector], default_rng(trial))
        for trial, stream in enumerate(streams)
    )
    return 100 * float(np.mean([(found >= BERNOULLI_LENGTH).any() for found in runs]))


def bernoulli_figure(title: str, file: str, real: bool) -> None:
    chance = default_rng(FIGURE_TRIALS)
    streams = [
        [paper_streams.bernoulli(share, real, chance) for _ in range(FIGURE_TRIALS)]
        for share in SHARES
    ]
    figure, rows = Figure((8, 3.2), layout="constrained"), []
    panels = figure.subplots(1, len(LEARNERS), sharey=True)
    for panel, (name, learner) in zip(panels, LEARNERS.items(), strict=True):
        for detector, line in LINES.items():
            percents = [percent_fired(trials, learner, detector) for trials in streams]
            panel.plot(SHARES, percents, line, label=detector, fillstyle="none")
            rows.append((name, detector, *(f"{percent:.0f}" for percent in percents)))
        panel.set(title=name, xlabel="p = P(x = 1) before the drift", ylim=(-4, 104))
    panels[0].set_ylabel("% of trials with an alarm")
    figure.suptitle(title)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right", handlelength=3.5)
    FIGURES.mkdir(exist_ok=True)
    figure.savefig(FIGURES / file, dpi=90)
    report.table(title, ("learner", "detector", *(f"{share:.1f}" for share in SHARES)), rows)
    report_calibration(title, {f"p = {SHARES[n]:.1f}": streams[n] for n in (0, len(SHARES) // 2)})


def compare(title: str, trials: Mapping[str, Sequence[Stream]]) -> None:
    rows = []
    for name, streams in trials.items():
        for detector, published in zip(DETECTORS, (*PUBLISHED[name], None), strict=True):
            scores = [
                score(alarms(s, Perceptron, DETECTORS[detector], default_rng(trial)), s.drifts)
                for trial, s in enumerate(streams)
            ]
            means, spreads = np.mean(scores, axis=0), np.std(scores, axis=0)
            cells = []
            for column, places in enumerate(PLACES):
                cells.append(f"{published[column]:.{places}f}" if published else "")
                cells.append(f"{means[column]:.{places}f} ({spreads[column]:.{places}f})")
            rows.append((name, detector, *cells, f"{means[-1]:.1f}"))
    measures = ("precision: paper", "ours", "recall: paper", "ours", "delay: paper", "ours")
    report.table(title, ("stream", "detector", *measures, "false alarms a trial"), rows)
    report_calibration(title, trials)


def report_calibration(title: str, trials: Mapping[str, Sequence[Stream]]) -> None:
    report.table(
        f"{title}: the perceptron's mean confidence / accuracy",
        ("stream", "before a drift", "after it", f"when over {SURE} sure, with no drift"),
        [(name, *calibration(streams)) for name, streams in trials.items()],
    )


def calibration(streams: Sequence[Stream]) -> list[str]:
    """Of a perceptron that starts with a concept and runs on into the next, with no detector."""
    before, after, sure = [], [], []
    for trial, stream in enumerate(streams):
        for drift in stream.drifts:
            start, stop = drift - stream.concept_length, drift + ACCEPTED_DELAY
            rows = Perceptron(stream, default_rng(trial)).forecast(start, stop)
            outcomes = np.c_[rows.max(axis=1), rows.argmax(axis=1) == stream.labels[start:stop]]
            steady = outcomes[:-ACCEPTED_DELAY]
            before.append(steady[-ACCEPTED_DELAY:])
            after.append(outcomes[-ACCEPTED_DELAY:])
            sure.append(steady[steady[:, 0] > SURE])
    pooled = (np.concatenate(part) for part in (before, after, sure))
    return ["{:.3f} / {:.3f}".format(*part.mean(axis=0)) if len(part) else "" for part in pooled]


def figure_3(_: Path) -> None:
    bernoulli_figure("Figure 3: virtual drift (lower is better)", "cddm-virtual.png", real=False)


def figure_4(_: Path) -> None:
    bernoulli_figure("Figure 4: real drift (higher is better)", "cddm-real.png", real=True)


def table_1(_: Path) -> None:
    chance = default_rng(TABLE_TRIALS)
    makers = paper_streams.mixed, paper_streams.sine, paper_streams.led, paper_streams.circles
    trials = {make.__name__.upper(): [make(chance) for _ in range(TABLE_TRIALS)] for make in makers}
    compare("Table 1", trials)


def table_2(folder: Path) -> None:
    cases, chance = data.neiss(folder), default_rng(TABLE_TRIALS)
    sample = chance.choice(len(cases), paper_streams.REFERRALS, replace=False)
    notes = Notes([cases[row] for row in sample])
    streams = [paper_streams.referrals(notes, chance) for _ in range(TABLE_TRIALS)]
    compare("Table 2", {"REFERRALS": streams})


PARTS = {part.__name__: part for part in (figure_3, figure_4, table_1, table_2)}

if __name__ == "__main__":
    folder, parts = data.arguments(__doc__, list(PARTS))
    for part in parts:
        PARTS[part](folder)
