"""The kinds of value that settings have, as people write them."""

import json
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

from pydantic import BeforeValidator, Field, SecretStr
from pydantic_settings import NoDecode

from schemas.base import ClassName, Identifier
from schemas.ehr.mapping import Hl7Place
from schemas.errors import InputError

MIN_TOKEN_LENGTH = 16


def split_commas(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _split_urls(value: object) -> object:
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.lstrip().startswith("[") else urls_in(value)


def urls_in(text: str) -> list[str]:
    """A URL may have commas and spaces of its own."""
    lines = (line.strip() for line in text.splitlines() if not line.lstrip().startswith("#"))
    return [url for line in lines for url in re.split(r"[\s,]+(?=\w+://)", line) if url]


def are_hosts(hosts: str) -> bool:
    servers = [urlsplit(f"//{server.strip()}") for server in hosts.split(",")]
    return all(each.hostname and not each.path and has_good_port(each) for each in servers)


def has_good_port(url: SplitResult) -> bool:
    try:
        return url.port != 0
    except ValueError:  # its message quotes the port, which may be part of a password
        return False


def secret_from(value: SecretStr | None, file: Path | None) -> SecretStr | None:
    return SecretStr(file.read_text(encoding="utf-8-sig").rstrip("\r\n")) if file else value


def token_from(name: str, secret: SecretStr | None) -> str | None:
    if secret is not None and len(secret) < MIN_TOKEN_LENGTH:
        raise InputError(f"setting {name}: it needs {MIN_TOKEN_LENGTH} characters or more")
    return secret.get_secret_value() if secret else None


Names = Annotated[tuple[ClassName, ...], NoDecode, BeforeValidator(split_commas)]
Logins = Annotated[tuple[Identifier, ...], BeforeValidator(split_commas)]
Places = Annotated[tuple[Hl7Place, ...], NoDecode, BeforeValidator(split_commas)]
Urls = Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(_split_urls)]
Duration = Annotated[timedelta, Field(ge=timedelta(0))]
