import math

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from detectors import CDDM, Status


def by_the_equations(rows, labels, window, warning_alpha=0.05, drift_alpha=0.01):
    """Equations 1 to 3 of the paper, with no shortcuts."""
    residuals = []
    for row, label in zip(rows, labels, strict=True):
        q = max(row)
        y = row.index(q) == label
        residuals = [q - y, *residuals][:window]
        means = {t: sum(residuals[:t]) / t for t in range(1, len(residuals) + 1)}
        p = {t: math.exp(-t * k**2 / 2) for t, k in means.items() if k > 0}
        span = max((t for t in p if p[t] <= warning_alpha / window), default=0)
        if any(value <= drift_alpha / window for value in p.values()):
            residuals = []
            yield Status.DRIFT, span
        else:
            yield Status.WARNING if span else Status.STABLE, span


@given(
    seed=st.integers(0, 2**32),
    window=st.sampled_from([1, 12, 20, 37, 100, 150]),
    classes=st.integers(2, 5),
    error_rates=st.lists(st.sampled_from([0.0, 0.2, 0.5, 0.7, 0.9, 1.0]), min_size=1, max_size=5),
)
@example(seed=0, window=100, classes=3, error_rates=[0.0, 0.7, 0.7, 0.5, 1.0])
def test_statuses_and_onsets_match_the_papers_equations(seed, window, classes, error_rates):
    rng = np.random.default_rng(seed)
    wrong = rng.random(60 * len(error_rates)) < np.repeat(error_rates, 60)
    rows = rng.dirichlet([0.1] * classes, len(wrong))
    labels = (rows.argmax(axis=1) + wrong) % classes
    readings = list(zip(*CDDM(window).scan(rows, labels, with_evidence=False)[:2], strict=True))
    assert readings == list(by_the_equations(rows.tolist(), labels.tolist(), window))


def test_a_confident_model_that_is_always_wrong_drifts_at_every_23rd_outcome():
    statuses = CDDM().update_many([[0.9, 0.1]] * 70, [1] * 70)
    assert (np.flatnonzero(statuses == Status.DRIFT) + 1).tolist() == [23, 46, 69]


def test_an_underconfident_model_raises_nothing():
    assert not CDDM().update_many([[0.4, 0.3, 0.3]] * 500, [0] * 500).any()


def test_harder_cases_that_the_model_knows_are_hard_raise_nothing():
    rows = np.repeat([[0.95, 0.05], [0.55, 0.45]], 2000, axis=0)
    labels = np.random.default_rng(0).multinomial(1, rows).argmax(axis=1)
    assert not CDDM().update_many(rows, labels).any()
