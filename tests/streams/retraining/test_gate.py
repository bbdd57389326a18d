import numpy as np
import pytest

from schemas import Scale
from streams.retraining.gate import GateTrials, Trial, refusal

LABELS = np.tile([0, 1, 2, 2], 50)


def answering(predicted):
    return Trial(0.1 + 0.7 * np.eye(3)[predicted], LABELS, Scale.of("123"))


def verdict(candidate, live, usual, earlier_tries, affected=()):
    covered = np.isin(np.arange(len(LABELS)), affected)
    return refusal(GateTrials(candidate, live, covered), usual, earlier_tries)


def wrong_on(count, by):
    """Right, except on `count` cases of level 2, which it moves `by` levels."""
    predicted = LABELS.copy()
    predicted[np.flatnonzero(LABELS == 1)[:count]] += by
    return answering(predicted)


def test_a_clearly_better_candidate_passes():
    assert verdict(wrong_on(5, -1), wrong_on(40, -1), 0.0, 0) is None


def test_a_candidate_that_is_better_by_a_case_or_two_is_refused():
    assert "not clearly better" in verdict(wrong_on(38, -1), wrong_on(40, -1), 0.0, 0)


def test_more_under_triage_is_refused_unless_it_was_usual_before_the_change():
    candidate, over_triages_all = wrong_on(30, +1), answering(np.zeros_like(LABELS))
    assert "under-triages" in verdict(candidate, over_triages_all, 0.02, 0)
    assert verdict(candidate, over_triages_all, 0.15, 0) is None


def test_each_further_try_needs_more_evidence():
    candidate, live = wrong_on(35, -1), wrong_on(40, -1)
    assert verdict(candidate, live, 0.0, earlier_tries=0) is None
    assert "not clearly better" in verdict(candidate, live, 0.0, earlier_tries=3)


def test_a_candidate_that_ignores_the_note_is_refused_however_bad_the_live_model_is():
    base_rates = Trial(np.tile([0.25, 0.25, 0.5], (len(LABELS), 1)), LABELS, Scale.of("123"))
    assert "guessing" in verdict(base_rates, answering((LABELS + 1) % 3), 1.0, 0)


def test_a_note_left_for_manual_triage_is_no_under_triage_and_no_gain():
    live, candidate = wrong_on(40, -1), wrong_on(40, -1)
    candidate.probabilities[candidate.wrong == 1] = np.nan
    assert candidate.under_triaged.sum() == 0
    assert candidate.wrong.tolist() == live.wrong.tolist()
    assert np.isfinite(candidate.losses).all()


def test_a_gain_on_a_few_affected_cases_is_seen():
    live, affected = wrong_on(3, +1), np.flatnonzero(LABELS == 1)[:3]
    assert "not clearly better" in verdict(answering(LABELS), live, 0.0, earlier_tries=1)
    assert verdict(answering(LABELS), live, 0.0, 1, affected) is None


def test_a_gain_on_the_affected_cases_does_not_excuse_harm_to_the_rest():
    predicted, affected = LABELS.copy(), np.flatnonzero(LABELS == 1)[:10]
    predicted[np.flatnonzero(LABELS == 2)[:6]] = 1
    assert "other referrals" in verdict(answering(predicted), wrong_on(10, +1), 0.0, 0, affected)


def test_a_gain_on_the_rest_does_not_excuse_losing_a_pathway():
    predicted, affected = LABELS.copy(), np.flatnonzero(LABELS == 0)[:4]
    predicted[affected] = 1
    assert "touches" in verdict(answering(predicted), wrong_on(40, -1), 0.0, 0, affected)


@pytest.mark.parametrize("confidence", [0.6, 0.84, 0.999])
@pytest.mark.parametrize("counts", [(17, 17, 16), (30, 14, 6)])
def test_84_percent_on_50_cases_passes_against_24_and_not_with_the_labels_shuffled(
    confidence, counts
):
    chance, labels = np.random.default_rng(0), np.repeat([0, 1, 2], counts)

    def right_on(cases, sure):
        said = (labels - (chance.permutation(50) >= cases)) % 3
        return np.where(np.eye(3)[said], sure, (1 - sure) / 2)

    def verdict_on(given):
        trials = (Trial(rows, given, Scale.of("abc")) for rows in (candidate, live))
        return refusal(GateTrials(*trials, np.zeros(50, bool)), 0.0, earlier_tries=1)

    candidate, live = right_on(42, confidence), right_on(12, 0.8)
    assert verdict_on(labels) is None
    assert all("guessing" in verdict_on(chance.permutation(labels)) for _ in range(20))
