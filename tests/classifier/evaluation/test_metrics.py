import math

import numpy as np
import pytest

from classifier.evaluation.metrics import measure
from schemas import Scale

ABC = Scale.of("ABC")


def test_a_class_with_no_cases_has_no_recall_and_the_rest_is_reported():
    metrics = measure(np.eye(3)[[0, 2, 1, 1]], [0, 0, 1, 1], ABC)
    assert metrics.accuracy == 0.75
    assert metrics.confusion_matrix == ((1, 0, 1), (0, 2, 0), (0, 0, 0))
    assert [each.recall for each in metrics.classes] == [0.5, 1, None]
    assert [each.precision for each in metrics.classes] == [1, 1, 0]
    assert metrics.f1 == pytest.approx((2 / 3 + 1 + 0) / 3)
    assert math.isfinite(metrics.log_loss)


def test_under_triage_follows_urgency_and_not_the_order_of_classes():
    rows, labels = np.eye(3)[[0, 0, 2, 1]], [2, 1, 0, 1]
    metrics = measure(rows, labels, Scale.of("ABC", urgency="CBA"))
    assert (metrics.under_triage_rate, metrics.over_triage_rate) == (0.5, 0.25)
    assert measure(rows, labels, ABC).under_triage_rate is None


def test_opposite_errors_in_two_bins_do_not_cancel():
    rows = [[0.95, 0.05]] * 2 + [[0.55, 0.45]] * 2
    metrics = measure(rows, [0, 1, 0, 0], Scale.of("AB"))
    assert metrics.calibration_error == pytest.approx(0.45)
    assert metrics.log_loss == pytest.approx(-np.log([0.95, 0.05, 0.55, 0.55]).mean())


def test_refusals_are_left_out_and_nothing_is_defined_without_cases():
    metrics = measure(np.full((2, 3), np.nan), [0, 1], ABC)
    assert metrics.cases == 0
    assert {metrics.accuracy, metrics.f1, metrics.calibration_error, metrics.log_loss} == {None}
