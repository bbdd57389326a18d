import itertools
import shutil

import pytest

from classifier.model_folder import read_manifest, seal


@pytest.fixture
def another_model(model_folder, tmp_path):
    """Makes a whole model with a version of its own, without the time that training takes."""
    numbers = itertools.count(1)

    def make():
        number = next(numbers)
        folder = shutil.copytree(model_folder, tmp_path / f"model-{number}")
        seal(folder, read_manifest(folder).model_copy(update={"calibration_cases": number}))
        return folder

    return make
