import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from schemas import InputError
from triagewatch.settings import load_settings


@pytest.fixture(autouse=True)
def in_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_an_option_beats_the_environment_which_beats_the_file(monkeypatch):
    Path("triagewatch.toml").write_text('prefix = "a"\nurgency = [2, 1]\nlabel_wait = "PT2H"')
    monkeypatch.setenv("TRIAGEWATCH_PREFIX", "b")
    settings = load_settings(urgency=None)
    assert (settings.prefix, settings.urgency) == ("b", ("2", "1"))
    assert settings.label_wait == timedelta(hours=2)
    assert load_settings(urgency="x, y").urgency == ("x", "y")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('label_wait = "soon"', "label_wait"),
        ('alarm_detectors = "adwin"', "choose among"),
        ('promotoin = "auto"', "promotoin"),
        ('kafka = "localhost:9o92"', "host:port"),
        ('redis = "redis://localhost:63x9"', "redis"),
        ("promotion = auto", "triagewatch.toml"),
    ],
)
def test_a_bad_setting_is_named(line, cause):
    Path("triagewatch.toml").write_text(line)
    with pytest.raises(InputError, match=cause):
        load_settings()


def test_a_password_does_not_print(monkeypatch):
    monkeypatch.setenv("TRIAGEWATCH_REDIS", "redis://:zebra@127.0.0.1")
    assert "zebra" not in repr(load_settings())


def test_the_monitor_service_loads_no_model_library():
    check = (
        "import sys, triagewatch.cli, triagewatch.workflows.run_services;"
        "import streams.monitoring.service;"
        "sys.exit(bool({'torch', 'onnxruntime', 'transformers'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
