"""The envelope around a detector's saved state: version, name, settings, state, checksum."""

import struct
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Raise this whenever the envelope or any detector's state changes its layout, and the monitor's
# STATE_FORMAT with it: `restore_all` starts afresh on a snapshot that it cannot read.
VERSION = 1

_MAGIC = b"TWDS"
_HEADER = struct.Struct("<4sH16s")
# The kernels do not check bounds, so damaged counters must never reach them.
_CHECKSUM = struct.Struct("<I")


def pack(name: str, settings: tuple[float, ...], state: bytes) -> bytes:
    body = _HEADER.pack(_MAGIC, VERSION, name.encode()) + _packed(settings) + state
    return body + _CHECKSUM.pack(zlib.crc32(body))


def unpack(name: str, settings: tuple[float, ...], snapshot: bytes) -> bytes:
    """Return the state inside `snapshot`, or raise ValueError if it is not this detector's."""
    if len(snapshot) < _HEADER.size + _CHECKSUM.size or snapshot[: len(_MAGIC)] != _MAGIC:
        raise ValueError("this is not a detector's snapshot")
    _, version, owner = _HEADER.unpack_from(snapshot)
    if version != VERSION:
        raise ValueError(
            f"the snapshot has format {version} and this release reads format {VERSION}: "
            "use the release that wrote it"
        )
    body, checksum = snapshot[: -_CHECKSUM.size], snapshot[-_CHECKSUM.size :]
    if checksum != _CHECKSUM.pack(zlib.crc32(body)):
        raise ValueError("the snapshot is damaged")
    owner = owner.rstrip(b"\0").decode()
    if owner != name:
        raise ValueError(f"the snapshot is of {owner}, not of {name}")
    expected = _packed(settings)
    if not body.startswith(expected, _HEADER.size):
        raise ValueError(f"the snapshot is of a {name} with other settings")
    return body[_HEADER.size + len(expected) :]


def bytes_of(arrays: Iterable[NDArray[Any]]) -> bytes:
    return b"".join(array.tobytes() for array in arrays)


def fill(arrays: Iterable[NDArray[Any]], state: bytes) -> None:
    """Copy a state back into the arrays whose bytes it is."""
    offset = 0
    for array in arrays:
        array[...] = np.frombuffer(state, array.dtype, array.size, offset).reshape(array.shape)
        offset += array.nbytes


def _packed(settings: tuple[float, ...]) -> bytes:
    return struct.pack(f"<{len(settings)}d", *settings)
