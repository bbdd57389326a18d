"""A user's own schemas.py, or the like, must not be imported in place of our packages."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from streams.registry.registry import Registry
from streams.retraining import service
from streams.retraining.rules import RetrainingRules
from triagewatch.settings import load_settings
from triagewatch.workflows import run_services

ROOT = Path(__file__).parents[2]
MONITOR = [sys.executable, "-m", "triagewatch", "monitor", "log.csv"]
RESTART_ONCE = """
import atexit, os, types

@atexit.register
def restart():
    from streams.runtime.context import ServiceContext

    if os.environ.pop("RESTART", None):
        ServiceContext.start_again(types.SimpleNamespace(role="monitor"), "a test asks")
"""


@pytest.fixture(autouse=True)
def folder_with_our_names(tmp_path, monkeypatch):
    for name in ("schemas", "classifier", "streams", "detectors"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    (tmp_path / "log.csv").write_text("label,p_a,p_b\na,.8,.2\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def output_of(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_command_runs_and_so_does_its_restart(tmp_path, monkeypatch):
    (hooks := tmp_path / "hooks").mkdir()
    (hooks / "sitecustomize.py").write_text(RESTART_ONCE)
    monkeypatch.setenv("PYTHONPATH", str(hooks), prepend=os.pathsep)
    monkeypatch.setenv("RESTART", "1")
    assert output_of(MONITOR).count("accuracy") == 2


def test_the_children_of_run_all_find_our_packages(monkeypatch):
    def stop_at_the_first(command, env):
        raise InterruptedError(command)

    with monkeypatch.context() as patch, pytest.raises(InterruptedError) as first:  # noqa: PT012
        patch.setattr("signal.signal", lambda *_: None)
        patch.setattr(subprocess, "Popen", stop_at_the_first)
        run_services.run_all(load_settings())
    assert "Usage" in output_of([*first.value.args[0], "--help"])


def test_the_training_process_finds_our_packages(tmp_path, monkeypatch):
    monkeypatch.setattr(service.logs, "in_use", lambda: ["training", "INFO", "text"])
    (home := tmp_path / "home").mkdir()
    worker = SimpleNamespace(_registry=Registry(home), _rules=RetrainingRules())
    service.RetrainingService._start_training(worker)
    assert worker._training.wait(120) == 0
