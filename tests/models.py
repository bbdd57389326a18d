"""One small trained model that all tests share. They must not change its folder."""

import pytest

from classifier.cases import Case, Note
from classifier.training.config import TrainingConfig
from triagewatch.demo.synthetic import URGENCY, generate_referrals, usual_policy

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def synthetic_cases(count, seed, policy=usual_policy):
    return [
        Case(Note(each.text, {"age": each.age, "sex": each.sex}), policy(each))
        for each in generate_referrals(count, seed)
    ]


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    """Three layers of MiniLM, trained on the text of 1,200 referrals under the usual policy."""
    from classifier.training.train import train

    folder = tmp_path_factory.mktemp("shared") / "model"
    config = TrainingConfig(ENCODER, depth=3, urgency=tuple(URGENCY), threads=1)
    train(synthetic_cases(1200, seed=1000), folder, config)
    return folder
