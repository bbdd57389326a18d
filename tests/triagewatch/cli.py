"""Runs the command line in this process, as `triagewatch` would."""

import json
import sys
from typing import NamedTuple

import pytest

from triagewatch.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def triagewatch(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    # Or a command would look at whichever Redis has the usual port.
    monkeypatch.setenv("TRIAGEWATCH_REDIS", f"unix://{tmp_path}/no-redis")
    monkeypatch.setenv("TRIAGEWATCH_CONFIG", "")  # so that what --config sets is undone

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["triagewatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Result(ending.value.code, *capfd.readouterr())

    return run
