from collections import Counter
from dataclasses import replace

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from triagewatch.demo.synthetic import URGENCY, generate_referrals, revised_policy, usual_policy

REFERRALS = generate_referrals(4000, seed=1)


def accuracy_after_learning(policy, cases):
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(alpha=0.1))
    seen, unseen = REFERRALS[:cases], REFERRALS[-1000:]
    model.fit([referral.text for referral in seen], list(map(policy, seen)))
    return model.score([referral.text for referral in unseen], list(map(policy, unseen)))


def test_a_seed_always_gives_the_same_referrals():
    assert generate_referrals(50, seed=1) == REFERRALS[:50]


def test_ids_are_distinct_within_and_across_seeds():
    both = REFERRALS + generate_referrals(100, seed=2)
    assert len({referral.referral_id for referral in both}) == len(both)


def test_notes_are_short_and_do_not_repeat():
    assert all(15 <= len(referral.text.split()) <= 45 for referral in REFERRALS)
    assert len({referral.text for referral in REFERRALS}) == len(REFERRALS)


def test_a_red_flag_is_more_often_denied_than_present():
    mentions = [referral for referral in REFERRALS if "weight loss" in referral.text]
    present = sum(referral.findings.red_flag == "weight loss" for referral in mentions)
    assert 0 < present < len(mentions) / 2


def test_a_red_flag_is_never_routine_unless_the_clinician_slips():
    flagged = [referral for referral in REFERRALS if referral.findings.red_flag]
    by_the_book = [replace(one, findings=replace(one.findings, leaning=0)) for one in flagged]
    assert "routine" not in set(map(usual_policy, by_the_book))


@pytest.mark.parametrize("policy", [usual_policy, revised_policy])
def test_a_policy_uses_every_level(policy):
    counts = Counter(map(policy, REFERRALS))
    assert set(counts) == set(URGENCY)
    assert min(counts.values()) > 0.1 * len(REFERRALS)


def test_the_revision_changes_most_labels_and_mostly_upwards():
    moves = [
        URGENCY.index(usual_policy(referral)) - URGENCY.index(revised_policy(referral))
        for referral in REFERRALS
    ]
    assert sum(move != 0 for move in moves) > 0.75 * len(moves)
    assert sum(move > 0 for move in moves) > 0.65 * len(moves)


def test_the_usual_policy_can_be_learnt_but_not_perfectly():
    assert 0.7 < accuracy_after_learning(usual_policy, 1200) < 0.9


def test_the_revision_can_be_learnt_from_a_few_hundred_notes():
    assert accuracy_after_learning(revised_policy, 300) > 0.7
