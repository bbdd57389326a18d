"""A release may rename a private name of Faust or aiokafka, and setting the old one is no error."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import pytest

from streams.runtime.logs import OUR_PACKAGES

ROOT = Path(__file__).parents[3]
LIBRARIES = ("aiokafka", "faust", "mode")
IMPORTS_ONE = re.compile(rf"^\s*(from|import) ({'|'.join(LIBRARIES)})\b", re.MULTILINE)
PRIVATE = re.compile(r"\b_(?!\w*__\b)\w+")
# Whoever adds a name here owes a test that fails when it stops having its effect.
ALLOWED = set()


def private_names(source, namespace):
    """Those on other objects, in strings and in imports, and those that a subclass inherits."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "os")):
                pass
            case ast.Attribute(attr=name) | ast.alias(name=name) | ast.ImportFrom(module=str(name)):
                found.update(PRIVATE.findall(name))
            case ast.Constant(value=str(name)) if PRIVATE.fullmatch(name):
                found.add(name)
            case ast.ClassDef(name=name):
                theirs = [
                    inspect.getsource(base)
                    for base in namespace[name].__mro__
                    if base.__module__.partition(".")[0] in LIBRARIES
                ]
                inherited = set(PRIVATE.findall("".join(theirs)))
                found |= inherited.intersection(PRIVATE.findall(ast.unparse(node)))
    return found


def test_no_private_name_of_faust_or_aiokafka_is_used():
    used = {}
    for file in (file for package in OUR_PACKAGES for file in (ROOT / package).rglob("*.py")):
        if IMPORTS_ONE.search(source := file.read_text()):
            module = ".".join(file.relative_to(ROOT).with_suffix("").parts)
            used[module] = private_names(source, vars(importlib.import_module(module))) - ALLOWED
    assert "streams.runtime.agent" in used
    assert {module: names for module, names in used.items() if names} == {}


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("def f(client): client._isolation_level = 1", "_isolation_level"),
        ("def f(client): getattr(client, '_coordinator')", "_coordinator"),
        ("from faust.streams import _current_event", "_current_event"),
        ("import faust._cython", "_cython"),
        ("import faust\nclass A(faust.App):\n def _stop_consumer(self): ...", "_stop_consumer"),
        ("import faust\nclass A(faust.App):\n def _own(self): self._producer", "_producer"),
    ],
)
def test_each_way_to_use_one_is_noticed(source, name):
    namespace = {"__name__": "planted"}
    exec(source, namespace)
    assert private_names(source, namespace) == {name}
