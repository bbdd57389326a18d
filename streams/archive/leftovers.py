"""Overwrites the files beside the archive that hold patient text for a while."""

import mmap
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from streams.times import DAY

# What a rebuild leaves: the damaged file, and its own draft if it was killed.
DAMAGED_COPY, DRAFT = "damaged-cases.sqlite", ".rebuilding"
DAMAGED_COPY_KEPT = 14 * DAY  # time for an expert to look at it

_ZEROS = bytes(1 << 20)


def shred(path: Path) -> None:
    """Deleting alone would leave its blocks on the disk."""
    with suppress(FileNotFoundError), path.open("r+b") as file:
        size = os.fstat(file.fileno()).st_size
        for start in range(0, size, len(_ZEROS)):
            file.write(_ZEROS[: size - start])
        file.flush()
        os.fsync(file.fileno())
    path.unlink(missing_ok=True)


def shred_damaged_copy(home: Path) -> None:
    """Under another name it may be a backup or, if a rebuild was killed, still the archive."""
    with suppress(FileNotFoundError):
        path = home / DAMAGED_COPY
        if path.stat().st_nlink == 1:
            shred(path)
        path.unlink()


def damaged_copy_has(home: Path, referral_ids: Iterable[str]) -> bool:
    with (
        suppress(FileNotFoundError, ValueError),  # an empty file cannot be mapped
        (home / DAMAGED_COPY).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return any(content.find(each.encode()) >= 0 for each in referral_ids)
    return False


def expire_damaged_copy(home: Path, made_before: float) -> None:
    with suppress(FileNotFoundError):
        if (home / DAMAGED_COPY).stat().st_mtime < made_before:
            shred_damaged_copy(home)


def shred_draft(home: Path) -> None:
    for file in (home / DRAFT).glob("*"):
        shred(file)
    with suppress(FileNotFoundError):
        (home / DRAFT).rmdir()
