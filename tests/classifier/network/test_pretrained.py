import json
import shutil
import socket

import huggingface_hub
import numpy as np
import pytest
import torch

from classifier.network import pretrained
from classifier.network.pretrained import load_encoder
from schemas import InputError
from tests.models import ENCODER


@pytest.fixture
def old_style(encoder, encoder_folder, tmp_path):
    """Laid out as Bio_ClinicalBERT is, or worse: a 2019 .bin, a vocabulary, a sparse config."""
    config = json.loads((encoder_folder / "config.json").read_text())
    for key in ("model_type", "architectures", "layer_norm_eps", "position_embedding_type"):
        del config[key]
    (tmp_path / "config.json").write_text(json.dumps(config))
    shutil.copy(encoder_folder / "vocab.txt", tmp_path)
    weights = {f"bert.{name}": torch.tensor(value) for name, value in encoder.weights.items()}
    weights = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value
        for name, value in weights.items()
    } | {"cls.predictions.bias": torch.zeros(9)}
    torch.save(weights, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=False)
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


def test_a_folder_or_a_cached_name_opens_no_connection(old_style, monkeypatch):
    tries = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: tries.append(address))
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: tries.append(address))
    huggingface_hub.close_session()  # or an open connection could be used again
    for name in (str(old_style), ENCODER):
        load_encoder(name, depth=1)
    assert tries == []


def test_a_hub_that_never_answers_is_given_up_on(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub = huggingface_hub.HfApi(f"http://127.0.0.1:{silent.getsockname()[1]}", token=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub, "model_info", hub.model_info)
        monkeypatch.setattr(pretrained, "HUB_TIMEOUT_SECONDS", 0.2)
        huggingface_hub.close_session()  # it has read the proxy settings
        with pytest.raises(InputError, match=r"not in the cache.*timed out.*--encoder"):
            load_encoder("clinic/bert", depth=None)
    huggingface_hub.close_session()


def test_a_bin_file_in_todays_format_gives_the_same_weights(encoder, old_style):
    weights = {name: torch.tensor(value) for name, value in encoder.weights.items()}
    torch.save(weights, old_style / "pytorch_model.bin")
    np.testing.assert_equal(load_encoder(str(old_style), depth=3).weights, encoder.weights)
