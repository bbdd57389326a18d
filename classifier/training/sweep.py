"""Runs the paper's grid of settings over several seeds, and compares the results."""

import itertools
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import Any, Literal

from more_itertools import map_reduce
from pydantic import BaseModel, ValidationError
from scipy.stats import ttest_ind_from_stats
from xxhash import xxh64_hexdigest

from classifier.cases import Case, Progress
from classifier.evaluation.metrics import measure
from classifier.training.config import Method, TrainingConfig
from classifier.training.dataset import Dataset
from classifier.training.trainer import Trainer
from schemas import InputError

FACTORS = ("network", "optimiser", "learning_rate", "dropout")


class Run(BaseModel, frozen=True):
    """One line of the journal."""

    format: Literal[1] = 1
    study: str  # a digest of the cases, the encoder and its depth
    method: Method
    seed: int
    accuracy: float
    f1: float
    epochs: int
    seconds: float


@dataclass(frozen=True)
class Summary:
    """Some runs, against the runs with the best mean accuracy."""

    settings: dict[str, Any]
    runs: int
    accuracy: float
    accuracy_deviation: float | None
    f1: float
    f1_deviation: float | None
    seconds: float
    p_value: float | None  # of a two-sample t-test on accuracy


def sweep(
    cases: Sequence[Case],
    config: TrainingConfig,
    methods: Sequence[Method],
    seeds: Sequence[int],
    journal: Path,
    progress: Progress,
) -> list[Run]:
    """Each run is added to `journal` as it ends, and those already there are not run again."""
    dataset = Dataset.prepare(cases, config, progress)
    dataset = dataset.at_its_depth(dataset.splitter(0, True).at_random(test=True), progress)
    study = _study_of(dataset)
    done = {(run.method, run.seed): run for run in _read(journal) if run.study == study}
    wanted = list(itertools.product(methods, seeds))
    with Trainer(dataset, progress) as trainer, journal.open("a") as log:
        for number, (method, seed) in enumerate(wanted):
            progress("Sweeping", number, len(wanted))
            if (method, seed) not in done:
                done[method, seed] = _run(trainer, dataset, study, method, seed)
                print(done[method, seed].model_dump_json(), file=log, flush=True)
    return [done[key] for key in wanted]


def summarise(runs: Sequence[Run], by: Sequence[str]) -> list[Summary]:
    """One summary for each combination of the factors in `by`, best first."""
    groups = map_reduce(runs, lambda run: tuple(getattr(run.method, factor) for factor in by))
    ranked = sorted(groups.items(), key=lambda item: -mean(run.accuracy for run in item[1]))
    best = _by_seed(ranked[0][1], "accuracy")
    summaries = []
    for levels, group in ranked:
        accuracies, f1s = _by_seed(group, "accuracy"), _by_seed(group, "f1")
        spread = len(accuracies) > 1
        testable = spread and group is not ranked[0][1] and stdev(best) + stdev(accuracies) > 0
        summaries.append(
            Summary(
                settings=dict(zip(by, levels, strict=True)),
                runs=len(group),
                accuracy=mean(accuracies),
                accuracy_deviation=stdev(accuracies) if spread else None,
                f1=mean(f1s),
                f1_deviation=stdev(f1s) if spread else None,
                seconds=mean(run.seconds for run in group),
                p_value=_t_test(best, accuracies) if testable else None,
            )
        )
    return summaries


def _t_test(*samples: Sequence[float]) -> float:
    # From the moments, because scipy warns about a sample whose values are all the same.
    moments = [moment for each in samples for moment in (mean(each), stdev(each), len(each))]
    return float(ttest_ind_from_stats(*moments).pvalue)


def _by_seed(runs: Sequence[Run], metric: str) -> list[float]:
    """Runs with one seed share their test cases, so together they are one observation."""
    seeds = sorted({run.seed for run in runs})
    return [mean(getattr(run, metric) for run in runs if run.seed == seed) for seed in seeds]


def _run(trainer: Trainer, dataset: Dataset, study: str, method: Method, seed: int) -> Run:
    split = dataset.splitter(seed, as_in_paper=True).at_random(test=True)
    started = time.monotonic()
    best = trainer.tune(split, method, seed)
    metrics = measure(best.test_scores.softmax(dim=1), dataset.labels[split.test], dataset.scale)
    return Run(
        study=study,
        method=method,
        seed=seed,
        accuracy=metrics.accuracy or 0.0,
        f1=metrics.f1 or 0.0,
        epochs=best.epoch,
        seconds=time.monotonic() - started,
    )


def _study_of(dataset: Dataset) -> str:
    encoder, parent = dataset.encoder, dataset.parent
    start = (encoder.name, encoder.architecture.depth, parent and parent.version, dataset.units)
    tokens = [window.tobytes() for reading in dataset.readings for window in reading.windows]
    arrays = [*tokens, dataset.rows.tobytes(), dataset.labels.tobytes()]
    return xxh64_hexdigest(repr(start).encode() + b"".join(arrays))


def _read(journal: Path) -> Iterator[Run]:
    try:
        journal.touch()
        *lines, torn = journal.read_bytes().split(b"\n")
        yield from map(Run.model_validate_json, lines)
        if torn.startswith(b'{"format"'):  # a write that a crash cut short
            os.truncate(journal, journal.stat().st_size - len(torn))
        elif torn:
            Run.model_validate_json(torn)
    except OSError as error:
        raise InputError(f"cannot write {journal}: {error.strerror}") from None
    except ValidationError:
        raise InputError(
            f"{journal} is not a sweep's journal that this release reads; give --journal a new file"
        ) from None
