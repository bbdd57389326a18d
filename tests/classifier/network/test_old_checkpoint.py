import os

import numpy as np
import pytest
import torch

from classifier.network.old_checkpoint import is_old_checkpoint, read_old_checkpoint


@pytest.fixture
def saved(tmp_path):
    def save(weights):
        torch.save(weights, tmp_path / "old.bin", _use_new_zipfile_serialization=False)
        return tmp_path / "old.bin"

    return save


def test_transposed_shared_and_sliced_tensors_come_back_as_saved(saved):
    weights, matrix = torch.nn.Linear(3, 2).state_dict(), torch.randn(4, 3)
    weights["tied"], weights["slice"] = matrix, matrix[1:, 2]
    weights["from tensorflow"] = torch.nn.Parameter(matrix.T)
    weights["positions"], weights["half"] = torch.arange(5).expand(1, -1), matrix.half()
    path = saved(weights)
    assert is_old_checkpoint(path)
    expected = {name: tensor.detach().numpy() for name, tensor in weights.items()}
    np.testing.assert_equal(read_old_checkpoint(path), expected)


def test_nothing_that_a_file_names_is_run(saved, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert read_old_checkpoint(saved({"a": MakesAFolder(), "b": torch.ones(1)})).keys() == {"b"}
    assert not (tmp_path / "made").exists()


def test_a_file_that_is_cut_short_is_refused(saved):
    path = saved({"weight": torch.ones(100)})
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="cut short"):
        read_old_checkpoint(path)
