"""The model folder: reading it, checking it, and writing it in one step."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from classifier.manifest import FORMAT_VERSION, Manifest, version_of
from schemas import InputError

MANIFEST = "manifest.json"
TOKENIZER = "tokenizer.json"
WEIGHTS = "weights.safetensors"  # full precision, for further fine-tuning
GRAPH = "model.onnx"  # 8-bit, for serving
_CONTENTS = (TOKENIZER, WEIGHTS, GRAPH)


def model_files(folder: Path) -> list[Path]:
    """The files that make up a model. The manifest comes last, which is the order to copy in."""
    return [folder / name for name in (*_CONTENTS, MANIFEST)]


def read_manifest(folder: Path) -> Manifest:
    try:
        content = (folder / MANIFEST).read_bytes()
    except OSError as error:
        raise InputError(
            f"{folder} is not a model folder ({MANIFEST}: {error.strerror}); "
            "`triagewatch train` makes one"
        ) from None
    try:
        written_in = json.loads(content)["format_version"]
        manifest = None if written_in > FORMAT_VERSION else Manifest.model_validate_json(content)
    except ValueError, KeyError, TypeError:
        raise _damaged(folder, f"{MANIFEST} is not a model's manifest") from None
    if manifest is None:
        raise InputError(
            f"the model in {folder} has format {written_in}, newer than the {FORMAT_VERSION} "
            "that this Triagewatch reads; upgrade Triagewatch"
        )
    if version_of(json.loads(content)) != manifest.version:
        raise _damaged(folder, f"{MANIFEST} was changed after it was written")
    return manifest


def verify(folder: Path) -> Manifest:
    """Read the manifest and check every file against it."""
    manifest = read_manifest(folder)
    for name in _CONTENTS:
        try:
            checksum = _checksum(folder / name)
        except OSError as error:
            raise _damaged(folder, f"{name}: {error.strerror}") from None
        if checksum != manifest.checksums.get(name):
            raise _damaged(folder, f"{name} does not match its checksum")
    return manifest


def seal(folder: Path, manifest: Manifest) -> Manifest:
    """Finish a folder: write the manifest, with the files' checksums and the version."""
    checksums = {name: _checksum(folder / name) for name in _CONTENTS}
    manifest = manifest.model_copy(update={"checksums": checksums})
    manifest = manifest.model_copy(update={"version": version_of(manifest.model_dump(mode="json"))})
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return manifest


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `out` if the block succeeds."""
    try:
        _require_replaceable(out)
        target = out.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix=".draft-", dir=target.parent)
    except OSError as error:
        raise InputError(f"cannot write a model to {out}: {error.strerror}") from None
    with scratch:
        draft = Path(scratch.name, "new")
        draft.mkdir()
        yield draft
        _require_replaceable(out)  # again, as training takes minutes
        if target.exists():
            target.rename(Path(scratch.name, "old"))
        draft.rename(target)


def _require_replaceable(out: Path) -> None:
    if not out.exists():
        return
    advice = "give --out a new folder, an empty one, or one that holds only a model"
    if not out.is_dir() or not set(out.iterdir()) <= set(model_files(out)):
        raise InputError(f"{out} exists and would be lost; {advice}")
    if out.is_mount() or out.samefile(Path.cwd()):
        raise InputError(f"{out} is in use and cannot be replaced; give --out a folder inside it")
    if any(out.iterdir()):
        try:
            read_manifest(out)
        except InputError:
            raise InputError(f"{out} holds files that are not a whole model; {advice}") from None


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _damaged(folder: Path, fault: str) -> InputError:
    return InputError(f"the model in {folder} is damaged ({fault}); copy or train it again")
