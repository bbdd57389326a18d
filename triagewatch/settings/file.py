"""Finds and reads the settings file, so that it means the same from any folder."""

import os
import tomllib
from pathlib import Path
from typing import Any

from schemas import InputError

CONFIG_VARIABLE = "TRIAGEWATCH_CONFIG"
USUAL_PLACES = (Path("triagewatch.toml"), Path("/etc/triagewatch/triagewatch.toml"))
USUAL_HOME = "triagewatch-data"


def use_settings_file(path: Path) -> None:
    """By the environment, so that the services that `run all` starts have it too."""
    os.environ[CONFIG_VARIABLE] = str(path.absolute())


def settings_file() -> Path | None:
    if named := os.environ.get(CONFIG_VARIABLE):
        return Path(named).absolute()
    return next((path.absolute() for path in USUAL_PLACES if os.path.lexists(path)), None)


def settings_source() -> str:
    return str(settings_file() or "the environment alone, with no settings file")


def read_settings_file() -> dict[str, Any]:
    """Its paths, and the usual home folder, start from its own folder."""
    if (path := settings_file()) is None:
        return {}
    try:
        given = {"home": USUAL_HOME} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"the settings file {path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from None
    for name, value in given.items():
        if isinstance(value, str):
            is_folder = name == "home" or (name == "encoder" and (path.parent / value).is_dir())
            given[name] = str(path.parent / value) if is_folder or name.endswith("_file") else value
    return given
