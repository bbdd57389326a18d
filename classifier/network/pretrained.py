"""Fetches a pretrained BERT and hands over its weights and vocabulary."""

import json
import os
from pathlib import Path
from typing import Any

from classifier.manifest import Architecture, TextSettings
from classifier.network.encoder import Encoder
from classifier.network.old_checkpoint import is_old_checkpoint, read_old_checkpoint
from classifier.tokens import END, START, UNKNOWN, Reader
from schemas import InputError

# Read when the libraries load. Their warnings are about heads that we drop on purpose.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")

import huggingface_hub
import torch
import transformers
from tokenizers import Tokenizer
from tokenizers.models import WordPiece

HUB_TIMEOUT_SECONDS = 10  # the client's own limit on its other requests

_CONFIG = "config.json"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # Bio_ClinicalBERT has the second
_ONE_OF_EACH = (("vocab.txt", "tokenizer.json"), _WEIGHTS)
_ADVICE = "give --encoder another BERT: its name on the Hugging Face hub, or a folder"


def load_encoder(name: str, depth: int | None) -> Encoder:
    """Load the first `depth` layers of the BERT in the folder or hub repository `name`."""
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    local = Path(name).expanduser()
    try:
        if local.is_dir():
            return _load(local, local.resolve().name, depth)
        if local.is_absolute() or local.exists() or name.startswith("."):
            raise InputError(f"there is no such folder; {_ADVICE}")
        return _load(_download(name), name, depth)
    except InputError as error:
        raise InputError(f'cannot use the encoder "{name}": {error}') from None
    except Exception as error:  # each file format and transport has errors of its own
        raise InputError(f'cannot get the encoder "{name}" ({_cause(error)}); {_ADVICE}') from None


def _download(name: str) -> Path:
    """Prefer the cache, so that a second training needs no network and gets the same weights."""
    config = huggingface_hub.try_to_load_from_cache(name, _CONFIG)
    if isinstance(config, str):
        folder = Path(config).parent
        if all(any((folder / file).exists() for file in kind) for kind in _ONE_OF_EACH):
            return folder
    offered = _files_on_the_hub(name)
    if _CONFIG not in offered:
        raise InputError(f"it has no {_CONFIG}; {_ADVICE}")
    folder = Path(huggingface_hub.hf_hub_download(name, _CONFIG)).parent
    _read_config(folder)  # before fetching hundreds of megabytes
    for kind in _ONE_OF_EACH:
        file = next((file for file in kind if file in offered), None)
        if file is None:
            raise InputError(f"it has no {' or '.join(kind)}; {_ADVICE}")
        huggingface_hub.hf_hub_download(name, file, revision=folder.name)
    return folder


def _files_on_the_hub(name: str) -> set[str]:
    """`snapshot_download` asks this with no time limit, and hangs behind a silent firewall."""
    try:
        listing = huggingface_hub.model_info(name, timeout=HUB_TIMEOUT_SECONDS)
    except Exception as error:  # the transport's errors differ between the client's versions
        raise InputError(
            f"it is not in the cache, and the Hugging Face hub did not give it ({_cause(error)}); "
            "check the name, or download it on another machine and give --encoder its folder"
        ) from None
    return {file.rfilename for file in listing.siblings or ()}


def _cause(error: Exception) -> str:
    first_line = (str(error).strip() or type(error).__name__).splitlines()[0]
    return first_line.rstrip(".").removesuffix(": None")


def _load(folder: Path, name: str, depth: int | None) -> Encoder:
    config = _read_config(folder)
    layers = config.num_hidden_layers
    if depth is not None and not 1 <= depth <= layers:
        raise InputError(f"it has {layers} layers, so --depth must be from 1 to {layers}")
    config.num_hidden_layers = depth or layers
    text = TextSettings(
        window_tokens=min(TextSettings().window_tokens, config.max_position_embeddings)
    )
    reader = Reader.from_vocabulary(_read_vocabulary(folder, config.vocab_size), text)
    old = _old_weights(folder)
    loaded: Any = transformers.BertModel.from_pretrained(
        folder if old is None else None,
        state_dict=old,
        config=config,
        dtype="float32",
        weights_only=True,
        local_files_only=True,
        output_loading_info=True,
    )
    model, report = loaded
    missing = set(report["missing_keys"])
    if any(not key.startswith("pooler.") for key in missing):  # only the paper's head reads it
        raise InputError(f"some of its weights are missing; {_ADVICE}")
    architecture = Architecture(
        depth=config.num_hidden_layers,
        width=config.hidden_size,
        heads=config.num_attention_heads,
        norm_epsilon=config.layer_norm_eps,
    )
    weights = {
        key: value.contiguous().numpy()
        for key, value in model.state_dict().items()
        if key not in missing
    }
    return Encoder(name, architecture, reader, weights)


def _old_weights(folder: Path) -> dict[str, torch.Tensor] | None:
    """The weights, if they are only in a format that `weights_only` refuses."""
    safetensors, pickled = (folder / file for file in _WEIGHTS)
    if safetensors.exists() or not pickled.exists() or not is_old_checkpoint(pickled):
        return None
    return {name: torch.tensor(array) for name, array in read_old_checkpoint(pickled).items()}


def _read_config(folder: Path) -> transformers.BertConfig:
    if not (folder / _CONFIG).exists():
        raise InputError("it has no config.json; --encoder takes a BERT, --from a model of ours")
    settings = json.loads((folder / _CONFIG).read_bytes())
    # Checkpoints converted from TensorFlow leave these out.
    usual = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}
    for key, expected in usual.items():
        if settings.get(key, expected) != expected:
            raise InputError(f"its {key} is {settings[key]}, not {expected}; {_ADVICE}")
    return transformers.BertConfig.from_dict(settings)


def _read_vocabulary(folder: Path, size: int) -> dict[str, int]:
    vocabulary: dict[str, int] = {}
    if (folder / "vocab.txt").exists():
        vocabulary = WordPiece.read_file(str(folder / "vocab.txt"))
    elif (folder / "tokenizer.json").exists():
        vocabulary = Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
    if not {START, END, UNKNOWN} <= vocabulary.keys() or max(vocabulary.values()) >= size:
        raise InputError(f"it has no WordPiece vocabulary that fits its weights; {_ADVICE}")
    return vocabulary
