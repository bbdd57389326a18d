"""Replaces a small file so that a crash, a power cut or a full disk leaves the old or the new."""

import os
from pathlib import Path


def replace_file(path: Path, text: str) -> None:
    draft = path.with_suffix(".draft")
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
