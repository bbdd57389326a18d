"""Reads the weights that torch saved before 1.6, when the clinical BERTs were published.

torch now opens that format only by running whatever code its pickle names. Here the pickle can
name only what describes a table of tensors, and each must lie within its storage.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

# Every such file opens with this pickled number.
_MAGIC = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)
_ELEMENTS = {"FloatStorage": "<f4", "HalfStorage": "<f2", "LongStorage": "<i8"}


def is_old_checkpoint(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def read_old_checkpoint(path: Path) -> dict[str, NDArray[Any]]:
    """The file is five pickles, then each storage's number of elements and its bytes."""
    elements: dict[str, str] = {}
    with path.open("rb") as file:
        _magic, _version, _system, tensors, keys = (
            _Descriptions(file, elements).load() for _ in range(5)
        )
        storages = {}
        for key in keys:
            count = int.from_bytes(file.read(8), "little")
            storages[key] = np.fromfile(file, elements[key], count)
            if not count or len(storages[key]) != count:
                raise ValueError(f"{path.name} is cut short")
    return {name: _view(storages[key], *layout) for name, (key, *layout) in tensors.items()}


def _view(storage: NDArray[Any], offset: int, shape: list[int], steps: list[int]) -> NDArray[Any]:
    size = storage.itemsize
    if min([offset, *steps]) < 0 or storage.size <= offset + sum(
        (length - 1) * step for length, step in zip(shape, steps, strict=True)
    ):
        raise ValueError("a tensor lies outside its storage")
    return np.ndarray(shape, storage.dtype, storage, offset * size, [size * n for n in steps])


class _Descriptions(pickle.Unpickler):
    """Gives a tensor as its storage's key, offset, shape and strides."""

    def __init__(self, file: IO[bytes], elements: dict[str, str]) -> None:
        super().__init__(file)
        self._elements = elements

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *description: description[:4]
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in _ELEMENTS:
                return name
        raise pickle.UnpicklingError(f"its weights file holds more than weights: {module}.{name}")

    def persistent_load(self, description: Any) -> Any:
        _, kind, key, _device, _count, view = description
        if view is not None:
            raise pickle.UnpicklingError("its weights file is from before torch 0.4")
        self._elements[key] = _ELEMENTS[kind]
        return key
