"""Fetches a pretrained BERT and hands over its weights and vocabulary."""

import json
import os
from pathlib import Path
from typing import Any

from classifier.encoder import Encoder
from classifier.manifest import Architecture, TextSettings
from classifier.tokens import END, START, UNKNOWN, Reader
from schemas import InputError

# Read when the libraries load. Their warnings are about heads that we drop on purpose.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")

import huggingface_hub
import transformers
from tokenizers import Tokenizer
from tokenizers.models import WordPiece

_SMALL_FILES = ["config.json", "vocab.txt", "tokenizer.json"]
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # Bio_ClinicalBERT has the second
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
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise InputError(f'cannot get the encoder "{name}" ({cause}); {_ADVICE}') from None


def _download(name: str) -> Path:
    """Prefer the cache, so that a second training needs no network and gets the same weights."""
    for weights in _WEIGHT_FILES:
        cached = huggingface_hub.try_to_load_from_cache(name, weights)
        if isinstance(cached, str) and all(
            Path(cached).with_name(each).exists() for each in ("config.json", "vocab.txt")
        ):
            return Path(cached).parent
    folder = Path(huggingface_hub.snapshot_download(name, allow_patterns=_SMALL_FILES))
    _read_config(folder)  # before fetching hundreds of megabytes
    for weights in _WEIGHT_FILES:
        folder = Path(huggingface_hub.snapshot_download(name, allow_patterns=weights))
        if (folder / weights).exists():
            break
    return folder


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
    loaded: Any = transformers.BertModel.from_pretrained(
        folder,
        config=config,
        dtype="float32",
        weights_only=True,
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


def _read_config(folder: Path) -> transformers.BertConfig:
    if not (folder / "config.json").exists():
        raise InputError("it has no config.json; --encoder takes a BERT, --from a model of ours")
    settings = json.loads((folder / "config.json").read_bytes())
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
