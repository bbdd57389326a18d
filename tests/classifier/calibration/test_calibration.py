import numpy as np
import pytest

from classifier.calibration.calibration import Calibration


def test_the_fit_finds_the_temperature_and_biases_behind_the_labels():
    random = np.random.default_rng(0)
    scores = random.normal(scale=4, size=(8000, 3))
    truth = Calibration(3.0, (0.6, 0.0, -0.6))
    fitted = Calibration.fit(scores, random.multinomial(1, truth.apply(scores)).argmax(axis=1))
    assert fitted.temperature == pytest.approx(3, rel=0.06)
    assert fitted.biases == pytest.approx(truth.biases, abs=0.08)


def test_a_dozen_right_answers_do_not_make_it_certain_or_rule_out_an_absent_class():
    labels = [0, 1] * 6
    scores = 20 * np.eye(3)[labels]
    probabilities = Calibration.fit(scores, labels).apply(scores)
    assert 0.8 < probabilities.max() < 0.99
    assert probabilities.min() > 0.005
