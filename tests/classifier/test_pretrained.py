import json
import shutil

import numpy as np
import pytest
import torch

from classifier.pretrained import load_encoder
from schemas import InputError


@pytest.fixture
def old_style(encoder, encoder_folder, tmp_path):
    """Laid out as Bio_ClinicalBERT is, or worse: .bin weights, a vocabulary, a sparse config."""
    config = json.loads((encoder_folder / "config.json").read_text())
    for key in ("model_type", "architectures", "layer_norm_eps", "position_embedding_type"):
        del config[key]
    (tmp_path / "config.json").write_text(json.dumps(config))
    shutil.copy(encoder_folder / "vocab.txt", tmp_path)
    weights = {f"bert.{name}": torch.tensor(value) for name, value in encoder.weights.items()}
    torch.save(weights | {"cls.predictions.bias": torch.zeros(9)}, tmp_path / "pytorch_model.bin")
    return tmp_path


def test_an_old_checkpoint_gives_the_same_weights_and_tokens(encoder, old_style, capfd):
    loaded = load_encoder(str(old_style), depth=3)
    np.testing.assert_equal(loaded.weights, encoder.weights)
    np.testing.assert_equal(*(each.reader.read("CHEST pain").windows for each in (loaded, encoder)))
    assert capfd.readouterr().err == ""


def test_missing_layers_are_not_filled_with_random_weights(old_style):
    with pytest.raises(InputError, match="weights are missing"):
        load_encoder(str(old_style), depth=4)


@pytest.mark.parametrize("name", ["config.json", "vocab.txt", "pytorch_model.bin"])
@pytest.mark.parametrize("content", [None, "junk"])
def test_a_broken_encoder_names_the_option(old_style, name, content):
    (old_style / name).unlink()
    if content:
        (old_style / name).write_text(content)
    with pytest.raises(InputError, match="--encoder"):
        load_encoder(str(old_style), depth=2)


def test_another_architecture_is_refused(old_style):
    (old_style / "config.json").write_text('{"model_type": "roberta"}')
    with pytest.raises(InputError, match="roberta, not bert"):
        load_encoder(str(old_style), depth=None)


def test_a_depth_beyond_the_encoder_gives_the_range(encoder_folder):
    with pytest.raises(InputError, match="from 1 to 6"):
        load_encoder(str(encoder_folder), depth=7)
