"""Logs of the NEISS notes, judged as `triagewatch monitor --text` does by default."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.inputs import data
from benchmarks.inputs.changes import Notes
from benchmarks.peers.classifiers import TfIdf
from classifier.calibration.calibration import Calibration
from classifier.cases import Case
from classifier.serving.classifier import Classifier
from classifier.training.config import TrainingConfig
from classifier.training.train import train
from schemas import DriftEvent
from schemas.groups import USUAL_SUBGROUPS
from streams.monitoring.offline.log_monitor import judge_log
from streams.monitoring.rules import MonitorRules
from triagewatch.files.columns import Columns
from triagewatch.files.prediction_log import read_log
from triagewatch.files.probability_columns import ForecastColumns, forecasts_in
from triagewatch.files.tables import read_table

TRAINING, CALIBRATION = 4000, 1000
BEFORE, AFTER, RUNS = 2000, 3000, 48
FIRST_SEED = 1000  # the monitor was tuned on lower ones
Change = Callable[[Notes, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Bench:
    """A model's probabilities for notes that it has not seen."""

    name: str
    notes: Notes
    probabilities: np.ndarray
    scratch: Path
    predict: Callable[[Sequence[Case]], np.ndarray]
    rules: MonitorRules = MonitorRules()  # noqa: RUF009 (it is frozen)

    def monitor(
        self,
        rows: np.ndarray,
        labels: np.ndarray,
        by: Sequence[str] = USUAL_SUBGROUPS,
        with_text: bool = True,
        signals: bool = False,
        **columns: np.ndarray,
    ) -> list[DriftEvent]:
        """What the command does with a file, without starting a process for each run."""
        named = {f"p_{level + 1}": self.probabilities[rows, level] for level in range(5)}
        frame = pl.DataFrame(
            {
                "label": labels + 1,
                "age": self.notes.ages[rows],
                "sex": self.notes.sexes[rows],
                "text": self.notes.texts[rows].tolist(),
                "site": self.notes.sites[rows],
                **named,
                **columns,
            }
        )
        frame.with_columns(pl.col("label").replace(0, None)).write_csv(self.scratch / "log.csv")
        table = read_table(self.scratch / "log.csv")
        forecasts = forecasts_in(table, "label", ForecastColumns())
        log, _ = read_log(table, Columns(["text"] if with_text else None), forecasts, (), by)
        return judge_log(log, self.rules, signals)[0]

    def runs(
        self, size: int, count: int = RUNS
    ) -> Iterator[tuple[np.ndarray, np.random.Generator]]:
        for seed in range(FIRST_SEED, FIRST_SEED + count):
            chance = np.random.default_rng(seed)
            yield chance.choice(len(self.probabilities), size, replace=False), chance

    def changed(
        self,
        rows: np.ndarray,
        change: Change,
        chance: np.random.Generator,
        until: int | None = None,
    ) -> np.ndarray:
        labels = self.notes.labels[rows]
        labels[BEFORE:until] = change(self.notes, chance)[rows[BEFORE:until]]
        return labels


def incidents(events: Sequence[DriftEvent], level: str = "drift") -> list[DriftEvent]:
    opened = (event for event in events if event.scope == "incident" and event.level == level)
    return [event for event in opened if event.kind in ("real", "miscalibrated")]


def signals_of(events: Sequence[DriftEvent], detector: str) -> list[DriftEvent]:
    own = (event for event in events if (event.scope, event.detector) == ("signal", detector))
    return [event for event in own if event.level == "drift"]


def delay(events: Sequence[DriftEvent], limit: int = AFTER) -> int:
    return min((e.position - BEFORE for e in events if e.position > BEFORE), default=limit)


def benches(folder: Path, scratch: Path) -> list[Bench]:
    """A TF-IDF model's, and our own."""
    cases = data.neiss(folder)
    past, rest = cases[: TRAINING + CALIBRATION], cases[TRAINING + CALIBRATION :]
    words, held_out = TfIdf(past[:TRAINING]), past[TRAINING:]
    calibration = Calibration.fit(words.scores(held_out), Notes(held_out).labels)
    train(past, scratch / "model", TrainingConfig(data.MINILM))
    ours = Classifier.load(scratch / "model")
    models: dict[str, Callable[[Sequence[Case]], np.ndarray]] = {
        "TF-IDF": lambda some: calibration.apply(words.scores(some)),
        "our model": lambda some: ours.predict([case.note for case in some]).probabilities,
    }
    rows = {name: model(rest) for name, model in models.items()}
    answered = ~np.isnan(rows["our model"][:, 0])
    notes = Notes(list(compress(rest, answered)))
    return [Bench(name, notes, rows[name][answered], scratch, models[name]) for name in models]


def run_parts(description: str | None, *parts: Callable[[Bench], None]) -> None:
    by_name = {part.__name__: part for part in parts}
    folder, chosen = data.arguments(description, list(by_name))
    with TemporaryDirectory() as scratch:
        for name, bench in product(chosen, benches(folder, Path(scratch))):
            by_name[name](bench)
