import numpy as np

from schemas import Scale
from streams.retraining.gate import Trial, refusal

LABELS = np.tile([0, 1, 2, 2], 50)


def answering(predicted):
    return Trial(0.1 + 0.7 * np.eye(3)[predicted], LABELS, Scale.of("123"))


def wrong_on(count, by):
    """Right, except on `count` cases of level 2, which it moves `by` levels."""
    predicted = LABELS.copy()
    predicted[np.flatnonzero(LABELS == 1)[:count]] += by
    return answering(predicted)


def test_a_clearly_better_candidate_passes():
    assert refusal(wrong_on(5, -1), wrong_on(40, -1), usual=0.0) is None


def test_a_candidate_that_is_better_by_a_case_or_two_is_refused():
    assert "not clearly better" in refusal(wrong_on(38, -1), wrong_on(40, -1), usual=0.0)


def test_more_under_triage_is_refused_unless_it_was_usual_before_the_change():
    candidate, over_triages_all = wrong_on(30, +1), answering(np.zeros_like(LABELS))
    assert "under-triages" in refusal(candidate, over_triages_all, usual=0.02)
    assert refusal(candidate, over_triages_all, usual=0.15) is None
