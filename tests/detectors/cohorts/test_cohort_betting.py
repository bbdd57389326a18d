import numpy as np

from detectors.cohorts.cohort_betting import MAX_COHORTS, TERM_WAGERS, CohortDetector
from detectors.cohorts.memberships import Memberships


def traffic(size, vocabulary, words):
    chance = np.random.default_rng(0)
    rows = chance.dirichlet([0.4] * 3, size)
    keys = [set(each) for each in chance.integers(1, vocabulary, (size, words)).tolist()]
    return rows, chance.multinomial(1, rows).argmax(axis=1), keys


def test_even_with_no_slack_false_alarms_are_rarer_than_the_threshold():
    rows, labels, keys = traffic(30_000, 50, 4)
    detector = CohortDetector(TERM_WAGERS._replace(floor=1e-6, slack=1.0, doubt=1.0), 30, 3)
    cohorts, start, alarms = Memberships.of(keys), 0, 0
    while alarm := detector.scan_to_drift(rows[start:], labels[start:], cohorts[start:])[1]:
        detector.restart()
        start, alarms = start + alarm.row + 1, alarms + 1
    assert 10 < alarms <= len(rows) / 30


def test_a_flood_of_words_neither_grows_the_state_nor_hides_a_common_one():
    rows, labels, keys = traffic(5000, 10**5, 60)
    for row in range(0, 5000, 40):
        keys[row].add(10**6)
        labels[row] = 0 if row >= 3000 else labels[row]
    detector = CohortDetector(TERM_WAGERS, 6000, 3)
    _, alarm = detector.scan_to_drift(rows, labels, Memberships.of(keys))
    assert (alarm.key, alarm.row > 3000) == (10**6, True)
    assert len(detector.snapshot()) < 250 * MAX_COHORTS
