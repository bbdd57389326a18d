"""Small JSON files. A crash, a power cut or a full disk leaves the old one or the new one."""

import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ValidationError

from schemas import InputError
from schemas.errors import explain, readable_up_to


class Stored(BaseModel):
    format: Annotated[int, readable_up_to(1)] = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValidationError as error:
            raise InputError(f"{path}: {explain(error)}") from None

    def write(self, path: Path) -> None:
        draft = path.with_suffix(".draft")
        with draft.open("w", encoding="utf-8") as file:
            file.write(self.model_dump_json(indent=2))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
