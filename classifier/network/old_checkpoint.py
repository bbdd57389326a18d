"""Reads the weights that torch saved before 1.6, when the clinical BERTs were published.

torch now opens that format only by unpickling it, which we never do. Its table of tensors is read
here as a list of strings and numbers, so nothing in the file can name code to run.
"""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from pickletools import genops
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_MAGIC = bytes.fromhex("80028a0a6cfc9c46f9206aa850192e")
_ELEMENTS = {"FloatStorage": "<f4", "HalfStorage": "<f2", "LongStorage": "<i8"}


def is_old_checkpoint(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def read_old_checkpoint(path: Path) -> dict[str, NDArray[Any]]:
    """Three headers, the table and the storages' keys; then each storage's length and bytes."""
    with path.open("rb") as file:
        *_, table, keys = (list(_literals(file)) for _ in range(5))
        tensors, elements = {}, {}
        for place in (place for place, literal in enumerate(table) if literal == "storage"):
            name, _, kind, key, _device, _count = table[place - 1 : place + 5]
            sizes = takewhile(lambda each: isinstance(each, int), table[place + 5 :])
            tensors[name] = key, list(sizes)
            elements[key] = _ELEMENTS[kind]
        storages = {}
        for key in keys:
            count = int.from_bytes(file.read(8), "little")
            storages[key] = np.fromfile(file, elements[key], count)
            if not count or len(storages[key]) != count:
                raise ValueError(f"{path.name} is cut short")
    return {name: _view(storages[key], *sizes) for name, (key, sizes) in tensors.items()}


def _view(storage: NDArray[Any], offset: int, *shape_and_steps: int) -> NDArray[Any]:
    size, axes = storage.itemsize, len(shape_and_steps) // 2
    shape, steps = shape_and_steps[:axes], shape_and_steps[axes:]
    if min([offset, *steps]) < 0 or storage.size <= offset + sum(
        (length - 1) * step for length, step in zip(shape, steps, strict=True)
    ):
        raise ValueError("a tensor lies outside its storage")
    return np.ndarray(shape, storage.dtype, storage, offset * size, [size * n for n in steps])


def _literals(file: IO[bytes]) -> Iterator[Any]:
    """The strings, numbers and storage types of one section. All else in it is passed over."""
    remembered: dict[Any, Any] = {}
    latest: Any = None
    for operation, argument, _ in genops(file):
        if operation.name.endswith("PUT"):
            remembered[argument] = latest
            continue
        latest = argument
        if operation.name.endswith("GET"):
            latest = remembered.get(argument)
        elif operation.name in ("GLOBAL", "PROTO"):
            name = str(argument).rpartition(" ")[2]
            latest = name if name.endswith("Storage") else None
        if latest is not None:
            yield latest
