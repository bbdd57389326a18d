"""Files in the home folder. A crash, power cut or full disk leaves the old one or the new one."""

import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ValidationError

from schemas import InputError
from schemas.errors import explain, readable_up_to


class UnusableFileError(InputError):
    """A person must mend a file. A service waits for that, so that the others can go on."""


class Stored(BaseModel):
    format: Annotated[int, readable_up_to(1)] = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValidationError as error:
            raise UnusableFileError(
                f"{path} cannot be read ({explain(error)}); put back a good copy, or delete it"
            ) from None

    def write(self, path: Path) -> None:
        replace_file(path, self.model_dump_json(indent=2).encode())


def replace_file(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def revision_of(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does, and costs far less than reading it."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns
