"""Who takes a step in the registry, and why."""

import os
import pwd
from dataclasses import dataclass
from typing import Self

from schemas import InputError
from streams.wording import is_blank

MAX_NAME_LENGTH, MAX_REASON_LENGTH = 200, 2000


@dataclass(frozen=True)
class Author:
    """Its fields go into the step."""

    by: str
    reason: str | None = None
    login: str | None = None
    typed_name: str | None = None
    confirmed: tuple[str, ...] | None = None

    @classmethod
    def person(cls, typed_name: str | None, reason: str | None, user: str | None = None) -> Self:
        """`user` has been signed in by a proxy. Without one, the login is this process's own."""
        if typed_name is not None and (is_blank(typed_name) or len(typed_name) > MAX_NAME_LENGTH):
            raise InputError(f"give a name that can be read, of up to {MAX_NAME_LENGTH} characters")
        if reason and len(reason) > MAX_REASON_LENGTH:
            raise InputError(f"give a reason of up to {MAX_REASON_LENGTH:,} characters")
        login = user or own_login()
        return cls(user or typed_name or login, reason, login, typed_name)

    @classmethod
    def ourselves(cls, reason: str | None = None) -> Self:
        return cls("triagewatch", reason)


def own_login() -> str:
    """From the system. `getpass` would believe whatever the environment says."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in a container that is given a bare number
        return f"user {os.getuid()}"
