import numpy as np

from classifier.training.depth import MIN_DEPTH, fewest_layers


def layers(signals, cases):
    """Outputs in which the label stands out from noise by each layer's signal."""
    chance = np.random.default_rng(0)
    labels = chance.integers(2, size=cases)
    noise = chance.normal(size=(cases, 20))
    return [
        noise + s * labels[:, None] + 0.3 * chance.normal(size=(cases, 20)) for s in signals
    ], labels


def test_it_keeps_the_first_layer_that_is_as_good_as_the_last_and_one_to_tune():
    assert fewest_layers(*layers([0.1] * 5 + [0.8] * 7, 2000)) == 7


def test_it_keeps_every_layer_when_only_the_last_is_good():
    assert fewest_layers(*layers([0.1] * 11 + [0.8], 2000)) == 12


def test_few_cases_leave_it_in_doubt_so_it_keeps_more():
    assert fewest_layers(*layers([0.5] * 12, 5000)) == MIN_DEPTH
    assert fewest_layers(*layers([0.5] * 12, 50)) > MIN_DEPTH


def test_probes_that_learn_nothing_keep_every_layer():
    assert fewest_layers(*layers([0.0] * 12, 2000)) == 12
