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
        ('redis = "redis+sentinel://localhost:26379"', "NAME"),
        ('results_to = "localhost:2575"', "mllp://HOST:PORT"),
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


@pytest.mark.parametrize("place", [0, 1, 2])
def test_config_names_a_file_whose_paths_start_from_its_own_folder(place, triagewatch, tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "token").write_text("a secret of some length\n")
    (site / "own.toml").write_text('hl7_label = "OBX-5"\napi_token_file = "token"', "utf-8-sig")
    Path("triagewatch.toml").write_text('hl7_label = "PV1-2"')
    command = ["models", "list"]
    command[place:place] = "--config", "site/own.toml"
    assert triagewatch(*command).status == 0
    settings = load_settings()
    assert (settings.hl7_label, settings.home) == ("OBX-5", site / "triagewatch-data")
    assert settings.api_secret == "a secret of some length"


def test_a_settings_file_that_is_named_must_exist(triagewatch, monkeypatch):
    assert triagewatch("status", "--config", "none.toml").status == 2
    monkeypatch.setenv("TRIAGEWATCH_CONFIG", "none.toml")
    assert "none.toml cannot be read" in " ".join(triagewatch("status").err.split())


@pytest.mark.parametrize("form", ["{0},{1}", "{0} {1}", '["{0}", "{1}"]', "# ours\n{0}\r\n\n{1}\n"])
def test_alert_urls_may_have_commas_and_spaces_and_do_not_print(form, monkeypatch):
    urls = [
        "mailto://u:zebra@127.0.0.1?to=a@example.org,b@example.org&name=A B",
        "json://127.0.0.1",
    ]
    monkeypatch.setenv("TRIAGEWATCH_ALERT_URLS", form.format(*urls))
    settings = load_settings()
    assert [url.get_secret_value() for url in settings.alert_urls] == urls
    assert "zebra" not in repr(settings)
