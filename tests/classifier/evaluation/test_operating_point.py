import numpy as np
import pytest

from classifier.evaluation.operating_point import OperatingPoint
from schemas import InputError, Scale

SCALE = Scale.of(["routine", "urgent", "soon"], urgency=["urgent", "soon", "routine"])
RANKS = np.array(SCALE.ranks)


def cases(count, chance):
    rows = chance.dirichlet([2, 0.5, 1], count)
    return rows, (rows.cumsum(axis=1) < chance.random((count, 1))).sum(axis=1)


@pytest.mark.parametrize("limit", [0.02, 0.1])
def test_new_cases_are_under_triaged_at_nearly_the_limit_and_no_more(limit):
    chance, rates = np.random.default_rng(0), []
    for _ in range(300):
        rule = OperatingPoint.fit(*cases(300, chance), SCALE, limit)
        rows, labels = cases(500, chance)
        rates.append(np.mean(RANKS[labels] < RANKS[rule.suggest(rows, SCALE)]))
    assert limit - 0.006 < np.mean(rates) < limit + 0.002


def test_a_suggestion_is_never_less_urgent_than_the_likeliest_class():
    rows, labels = cases(300, np.random.default_rng(1))
    suggested = OperatingPoint.fit(rows, labels, SCALE, 0.9).suggest(rows, SCALE)
    assert (suggested == rows.argmax(axis=1)).all()


def test_too_few_cases_cannot_promise_the_limit():
    with pytest.raises(InputError, match="takes 20 calibration cases"):
        OperatingPoint.fit(*cases(10, np.random.default_rng(2)), SCALE, 0.05)
