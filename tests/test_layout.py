"""The tree stays one that a newcomer can read."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("classifier", "detectors", "schemas", "streams", "triagewatch")
SOURCE = [file for package in PACKAGES for file in (ROOT / package).rglob("*.py")]
TESTS = list((ROOT / "tests").rglob("*.py"))
MAX_FILES = 12
NOT_MIRRORED = ("live", "servers", "simulation", "stored")


def test_no_folder_is_a_pile():
    sizes = defaultdict(int)
    for file in SOURCE + TESTS:
        sizes[file.parent] += not file.name.startswith("__")
    assert {folder: size for folder, size in sizes.items() if size > MAX_FILES} == {}


def test_a_class_or_constant_is_defined_once():
    places = defaultdict(list)
    for file in SOURCE:
        for node in ast.parse(file.read_text()).body:
            match node:
                case (
                    ast.ClassDef(name=name)
                    | ast.Assign(targets=[ast.Name(id=name)])
                    | ast.AnnAssign(target=ast.Name(id=name))
                ) if name[0].isupper():
                    places[name].append(file.name)
    assert "Scale" in places
    assert {name: files for name, files in places.items() if len(files) > 1} == {}


def test_the_tests_mirror_the_source():
    folders = {file.parent.relative_to(ROOT / "tests") for file in TESTS} - {Path()}
    mirrored = [folder for folder in folders if folder.parts[0] not in NOT_MIRRORED]
    assert [folder for folder in mirrored if not (ROOT / folder).is_dir()] == []


def test_every_folder_is_on_the_map():
    page = (ROOT / "docs" / "architecture.md").read_text()
    assert {file.parent.name for file in SOURCE if f"{file.parent.name}/" not in page} == set()
