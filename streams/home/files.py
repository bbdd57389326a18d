"""Files in the home folder. A crash, power cut or full disk leaves the old one or the new one."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

from filelock import FileLock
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
        except OSError as error:
            raise UnusableFileError(f"{path} cannot be read ({error.strerror})") from None

    def write(self, path: Path) -> None:
        replace_file(path, self.model_dump_json(indent=2).encode())


def replace_file(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        put_in_place(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def put_in_place(draft: Path, path: Path) -> None:
    """With the old file's owner and mode, or a command under sudo would lock the services out."""
    keep_owner(draft, like=path if path.exists() else path.parent)
    if path.exists():
        shutil.copymode(path, draft)
    draft.replace(path)


def keep_owner(path: Path, like: Path) -> None:
    old = like.stat()
    with suppress(PermissionError):  # only root may give a file away
        os.chown(path, old.st_uid, old.st_gid)


def lock_at(path: Path) -> FileLock:
    """Its file is empty, and whoever makes it first must not keep the others from it."""
    return FileLock(path, mode=0o666)


def revision_of(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does, and costs far less than reading it."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns
