import shutil
from pathlib import Path

import pytest

from classifier.serving.classifier import Classifier
from tests.models import ENCODER


@pytest.fixture(scope="session")
def model_folder(deep_model_folder):
    return deep_model_folder


@pytest.fixture(scope="session")
def model(model_folder):
    return Classifier.load(model_folder, threads=1)


@pytest.fixture
def copy(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "copy")


@pytest.fixture(scope="session")
def encoder():
    from classifier.network.pretrained import load_encoder

    return load_encoder(ENCODER, depth=3)


@pytest.fixture(scope="session")
def encoder_folder(encoder):
    """Where loading the encoder left its files."""
    from huggingface_hub import try_to_load_from_cache

    return Path(try_to_load_from_cache(ENCODER, "config.json")).parent
