"""How often the gate takes a candidate for better than guessing, with true and shuffled labels."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import report
from classifier.calibration.correction import TRUST_AFTER_A_CHANGE, Correction
from streams.retraining.skill import has_skill

TRAINED_ON, NOTES, RUNS = 3000, 12_000, 500


def main() -> None:
    notes = pl.read_csv(Path(sys.argv[1]) / "neiss-2014.csv", n_rows=NOTES)
    words, before = TfidfVectorizer().fit_transform(notes["text"]), notes["priority"].to_numpy() - 1
    model = LogisticRegression(alpha=0.2, max_iter=200).fit(words[:TRAINED_ON], before[:TRAINED_ON])
    rows, labels = model.predict_proba(words[TRAINED_ON:]), np.maximum(before[TRAINED_ON:] - 1, 0)
    chance = np.random.default_rng(0)

    def passes(cases: int, shuffled: int) -> bool:
        """It learns from the first half, of which and the gate's so many are shuffled."""
        halves = chance.choice(len(rows), (2, cases), replace=False)
        given = [
            chance.permutation(labels[h]) if n < shuffled else labels[h]
            for n, h in enumerate(halves)
        ]
        correction = Correction.fit(rows[halves[0]], given[0], TRUST_AFTER_A_CHANGE)
        return has_skill(correction.apply(rows[halves[1]]), given[1])

    table = [
        (cases, *(f"{np.mean([passes(cases, n) for _ in range(RUNS)]):.1%}" for n in range(3)))
        for cases in (30, 50, 200)
    ]
    columns = "cases", "true labels", "shuffled for learning", "shuffled throughout"
    report.table("Candidates that pass for better than guessing", columns, table)


if __name__ == "__main__":
    main()
