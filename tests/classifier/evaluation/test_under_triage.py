import numpy as np
import pytest

from classifier.evaluation.under_triage import chances_of_under_triage, levels_under
from schemas import Scale

SCALE = Scale.of(["routine", "soon", "urgent"], urgency=["urgent", "soon", "routine"])


def test_levels_follow_urgency_and_not_the_order_of_classes():
    assert levels_under(SCALE, [0, 0, 2, 1], [2, 1, 0, 1]).tolist() == [2, 1, -2, 0]


def test_classes_without_an_order_have_none():
    assert not levels_under(Scale.of("ab"), [0, 1], [1, 0]).any()


def test_its_chance_is_that_of_the_classes_above_the_likeliest():
    rows = np.array([[0.6, 0.3, 0.1], [0.3, 0.5, 0.2], [0.1, 0.1, 0.8]])
    assert chances_of_under_triage(SCALE, rows, rows.argmax(axis=1)) == pytest.approx([0.4, 0.2, 0])
