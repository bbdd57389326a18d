import json
import shutil

import pytest

from classifier.model_folder import MANIFEST, drafting, model_files, read_manifest, verify
from schemas import InputError

FILES = ["tokenizer.json", "weights.safetensors", "model.onnx", "manifest.json"]


def edit_manifest(folder, **changes):
    path = folder / MANIFEST
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_listed_files_are_the_whole_model(model_folder, tmp_path):
    for path in model_files(model_folder):
        shutil.copy(path, tmp_path)
    assert verify(tmp_path) == read_manifest(model_folder)
    assert sorted(path.name for path in model_folder.iterdir()) == sorted(FILES)


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_or_missing_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:500])
    with pytest.raises(InputError, match=f"damaged.*{name}"):
        verify(copy)
    (copy / name).unlink()
    with pytest.raises(InputError, match=name):
        verify(copy)


def test_an_edited_manifest_no_longer_passes_for_its_version(copy):
    edit_manifest(copy, calibration={"temperature": 9, "biases": [0, 0, 0]})
    with pytest.raises(InputError, match="was changed"):
        read_manifest(copy)


def test_a_newer_format_asks_for_an_upgrade(copy):
    edit_manifest(copy, format_version=99, something_new=1)
    with pytest.raises(InputError, match="upgrade"):
        read_manifest(copy)


def test_an_old_model_is_replaced_only_by_a_finished_one(copy):
    with pytest.raises(KeyboardInterrupt), drafting(copy):
        raise KeyboardInterrupt
    verify(copy)
    with drafting(copy) as draft:
        (draft / "new").touch()
    assert [path.name for path in copy.iterdir()] == ["new"]
    assert list(copy.parent.iterdir()) == [copy]


@pytest.mark.parametrize("name", ["thesis.docx", MANIFEST])
def test_somebody_elses_file_is_never_replaced(copy, name):
    (copy / name).write_text("{}")
    for out in (copy, copy / name):
        with pytest.raises(InputError, match="--out"), drafting(out):
            pass
    assert (copy / name).read_text() == "{}"
