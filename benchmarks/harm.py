"""Harm that leaves a model calibrated, rare outcomes, and a model with class weights."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import report
from benchmarks.harness.logs import BEFORE, RUNS, Bench, delay, incidents, run_parts
from classifier.cases import Note
from schemas import DriftEvent
from tests.streams.monitoring.logs import CHANGE, events_of, rare_outcome

CUT_TO, AFTER_THE_CUT, TRAINING = 14, 600, 6000


def cut_notes(bench: Bench) -> None:
    delays = []
    for rows, _ in bench.runs(BEFORE + AFTER_THE_CUT, RUNS // 2):
        probabilities, cases = bench.probabilities.copy(), bench.notes.cases
        cut = [
            replace(cases[row], note=Note(cases[row].note.text[:CUT_TO])) for row in rows[BEFORE:]
        ]
        probabilities[rows[BEFORE:]] = bench.predict(cut)
        rows = rows[~np.isnan(probabilities[rows, 0])]
        damaged = replace(bench, probabilities=probabilities)
        events = damaged.monitor(rows, bench.notes.labels[rows], with_text=False)
        delays.append(delay([event for event in events if event.kind == "degraded"], AFTER_THE_CUT))
    figure = f"median {median(delays):.0f}, at most {max(delays)}"
    report.target(f"{bench.name}: cut notes within 400 labels", figure, max(delays) <= 400)


def rare_outcomes(bench: Bench) -> None:
    if bench.name != "TF-IDF":  # they need no model
        return

    def said(detector: str) -> Callable[[Sequence[DriftEvent]], list[DriftEvent]]:
        return lambda events: [event for event in events if event.detector == detector]

    def still_open(events: Sequence[DriftEvent]) -> list[DriftEvent]:
        ended = {event.incident_id for event in incidents(events, "resolved")}
        return [event for event in incidents(events)[:1] if event.incident_id not in ended]

    stories = {
        "positives double: an incident that stays open": ({"rise": 2}, still_open, 10_000),
        "the score sticks: `degraded`": ({"stuck_at": 0.03}, said("stuck_score"), 500),
        "positives stop: said": ({"rise": 0}, said("rare_label"), 1000),
        "positives halve: said": ({"rise": 0.5}, said("rare_label"), 10_000),
        "its AUC falls to 0.65: `degraded`": ({"auc": 0.65}, said("discrimination"), 10_000),
    }
    seeds = range(1000, 1100)
    for name, (change, wanted, limit) in stories.items():
        found = [wanted(events_of(*rare_outcome(seed, **change))) for seed in seeds]
        delays = [each[0].position - CHANGE for each in found if each]
        share = sum(0 < each <= limit for each in delays) / len(seeds)
        figure = f"{share:.0%} of runs, median {median(delays):.0f}"
        report.target(f"{name} within {limit:,}", figure, share >= 0.9)
    quiet = np.mean([not events_of(*rare_outcome(seed)) for seed in seeds])
    report.target("steady: no event", f"{quiet:.0%} of runs", quiet >= 0.9)


def class_weights(bench: Bench) -> None:
    if bench.name != "TF-IDF":
        return
    words, labels = TfidfVectorizer(min_df=2).fit_transform(bench.notes.texts), bench.notes.labels
    past = np.arange(len(labels)) % (len(labels) // TRAINING) == 0
    for freedom in (1, 10):
        regression = LogisticRegression(alpha=1 / freedom, class_weight="balanced", max_iter=300)
        rows = regression.fit(words[past], labels[past]).predict_proba(words)
        weighted, stories = replace(bench, probabilities=rows), []
        for sample, _ in bench.runs(14_000, RUNS // 2):
            events = weighted.monitor(sample[~past[sample]], labels[sample[~past[sample]]])
            stories.append([(event.level, event.kind) for event in events])
        share = np.mean([story == [("drift", "miscalibrated")] for story in stories])
        report.target(
            f"C = {freedom}: `miscalibrated`, and nothing else", f"{share:.0%}", share >= 0.9
        )


if __name__ == "__main__":
    run_parts(__doc__, cut_notes, rare_outcomes, class_weights)
