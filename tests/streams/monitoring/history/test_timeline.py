from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schemas import Scale
from streams.monitoring.history.timeline import Timeline
from tests.streams.monitoring.outcomes import outcomes_of

SCALE = Scale.of("123")


def some_outcomes(count):
    chance = np.random.default_rng(0)
    rows = chance.dirichlet([0.5] * 3, count)
    labels, numbers = chance.multinomial(1, rows).argmax(axis=1), np.arange(count)
    return outcomes_of(rows, labels, received_at=numbers.astype(float))


@given(st.lists(st.integers(1, 8999), max_size=8, unique=True))
def test_batching_changes_no_bin(cuts):
    outcomes, timeline, edges = some_outcomes(9000), Timeline(), [0, *sorted(cuts), 9000]
    for start, end in pairwise(edges):
        timeline = timeline.extended(outcomes[start:end], SCALE, {})
    at_once = Timeline().extended(outcomes, SCALE, {})
    np.testing.assert_allclose(timeline.bins.tolist(), at_once.bins.tolist())


def test_a_long_history_is_small_and_still_adds_up():
    outcomes = some_outcomes(300_000)
    timeline = Timeline().extended(outcomes, SCALE, {})
    assert sum(map(len, timeline.snapshot().values())) < 60_000
    assert timeline.share("right") == pytest.approx(1 - outcomes.wrong.mean())
    assert timeline.share("under") == pytest.approx((outcomes.levels_under(SCALE) > 0).mean())
    assert timeline.share("expected_under") == pytest.approx(timeline.share("under"), abs=0.003)
    assert timeline.latest(500).share("right") == pytest.approx(1 - outcomes[-500:].wrong.mean())


def test_what_is_unknown_has_no_share():
    assert Timeline().share("right") is None
    assert Timeline().extended(some_outcomes(30), Scale.of("abc"), {}).share("under") is None


def test_stored_columns_are_found_by_name_when_the_detectors_have_changed():
    evidence = {"cddm": np.full(100, 0.25), "rddm": np.full(100, 0.5)}
    stored = Timeline().extended(some_outcomes(100), SCALE, evidence).snapshot()
    stored = {"removed since": stored.pop("cddm"), **stored}
    timeline = Timeline.restore(stored)
    assert (timeline.outcomes, timeline.bins["rddm"].tolist()) == (100, [0.5] * 4)
    assert np.isnan(timeline.bins["cddm"]).all()
