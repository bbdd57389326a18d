import numpy as np
import pytest

from detectors import BettingDetector, CaseMixDetector, Status
from detectors.betting import Slack

RANKS = (0, 1, 2, 3)


def calibrated(count, seed=0, spread=0.4):
    chance = np.random.default_rng(seed)
    rows = chance.dirichlet([spread] * 4, count)
    return rows, chance.multinomial(1, rows).argmax(axis=1), chance


def test_even_with_no_slack_false_alarms_are_rarer_than_the_threshold():
    rows, labels, _ = calibrated(100_000)
    detector = BettingDetector(200, ranks=RANKS)
    detector.slack = Slack(1e-6, 1.0)
    assert 50 < (detector.update_many(rows, labels) == Status.DRIFT).sum() <= len(rows) / 200


def test_clinicians_who_copy_every_prediction_raise_nothing():
    rows, _, _ = calibrated(50_000)
    assert not BettingDetector(ranks=RANKS).update_many(rows, rows.argmax(axis=1)).any()


def test_a_model_that_always_says_the_same_raises_nothing():
    labels = np.tile([0] * 9 + [1], 10_000)
    detector = BettingDetector(ranks=(0, 1))
    assert Status.DRIFT not in detector.update_many([[0.9, 0.1]] * len(labels), labels)


def test_it_says_since_when_the_labels_have_moved():
    rows, labels, chance = calibrated(2000)
    labels[1000:] = np.minimum(3, labels[1000:] + (chance.random(1000) < 0.5))
    statuses, spans, _ = BettingDetector(ranks=RANKS).scan(rows, labels)
    row = (statuses == Status.DRIFT).argmax()
    assert 1000 < row < 1100
    assert row - spans[row] == pytest.approx(1000, abs=30)


def test_a_model_that_was_calibrated_on_fewer_cases_gets_more_slack():
    few, many = Slack.for_cases(50), Slack.for_cases(5000)
    assert few.floor > many.floor > 0
    assert few.odds > many.odds > 1


def test_the_number_of_classes_cannot_change():
    detector = BettingDetector()
    detector.update([0.5, 0.5], 0)
    with pytest.raises(ValueError, match="had 2 classes"):
        detector.update([0.5, 0.3, 0.2], 0)


def test_the_case_mix_detector_sees_harder_cases_and_nothing_in_a_steady_stream():
    rows = np.concatenate([calibrated(40_000)[0], calibrated(800, spread=1.5)[0]])
    detector, verdicts = CaseMixDetector(4), []
    for batch in np.array_split(rows, 77):
        snapshot, detector = detector.snapshot(), CaseMixDetector(4)
        detector.restore(snapshot)
        verdicts += detector.update_many(batch)
    assert [verdict.shifted for verdict in verdicts] == [False] * 99 + [True] * 2
    assert verdicts[-1].now.expected_accuracy == pytest.approx(rows[-400:].max(axis=1).mean())


def test_ranks_may_be_an_array():
    rows, labels, _ = calibrated(500)
    listed, arrayed = BettingDetector(ranks=RANKS), BettingDetector(ranks=np.array(RANKS))
    np.testing.assert_array_equal(arrayed.scan(rows, labels), listed.scan(rows, labels))
    assert arrayed.snapshot() == listed.snapshot()


def test_a_snapshot_with_another_order_of_urgency_is_refused():
    ordered = BettingDetector(ranks=RANKS)
    ordered.update_many(*calibrated(100)[:2])
    with pytest.raises(ValueError, match="other settings"):
        BettingDetector().restore(ordered.snapshot())
