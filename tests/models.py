"""The small trained models that all tests share. They must not change their folders."""

import itertools
import shutil
from functools import partial

import pytest

from classifier.cases import Case, Note
from classifier.model_folder import read_manifest, seal
from classifier.training.config import TrainingConfig
from triagewatch.demo.synthetic import URGENCY, generate_referrals, usual_policy

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def synthetic_cases(count, seed, policy=usual_policy):
    return [
        Case(Note(each.text, {"age": each.age, "sex": each.sex}), policy(each))
        for each in generate_referrals(count, seed)
    ]


def train_small(folder, count, seed, **choices):
    from classifier.training.train import train

    train(synthetic_cases(count, seed), folder, TrainingConfig(ENCODER, threads=1, **choices))


@pytest.fixture(scope="session")
def deep_model_folder(once):
    """Three layers of MiniLM, trained on the text of 1,200 referrals under the usual policy."""
    make = partial(train_small, count=1200, seed=1000, depth=3, urgency=tuple(URGENCY))
    return once("model", make)


@pytest.fixture(scope="session")
def model_folder(once):
    """One layer, for tests of what is around a model. It runs several times as fast."""
    make = partial(train_small, count=1200, seed=1000, depth=1, urgency=tuple(URGENCY))
    return once("quick-model", make)


@pytest.fixture
def another_model(model_folder, tmp_path):
    """Makes a whole model with a version of its own, without the time that training takes."""
    numbers = itertools.count(1)

    def make(**changes):
        number = next(numbers)
        folder = shutil.copytree(model_folder, tmp_path / f"model-{number}")
        changes["calibration_cases"] = number
        seal(folder, read_manifest(folder).model_copy(update=changes))
        return folder

    return make
