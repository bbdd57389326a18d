import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from classifier.calibration.recalibration import recalibrate
from tests.live.traffic import Traffic
from tests.models import synthetic_cases
from triagewatch.demo.synthetic import revised_policy

ROOM_FOR_MODELS = 4  # two in the registry leave too little for training
PAGE_BYTES = 4096


@pytest.fixture
def small_home(site, model_folder):
    """Puts the site's home folder on a tmpfs that only its own commands see."""
    home = site.folder / "home"
    home.mkdir()
    size = ROOM_FOR_MODELS * sum(file.stat().st_size for file in model_folder.iterdir())
    script = f'mount -t tmpfs -o size={size} tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, home]
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = shutil.which("unshare") and stack.enter_context(subprocess.Popen(command, **pipes))
        if not holder or not holder.stdout.readline():
            pytest.skip("This test needs leave to mount a tmpfs in a user namespace.")
        site.launcher = ["nsenter", f"-t{holder.pid}", "-U", "-m", "--preserve-credentials"]
        yield Path(f"/proc/{holder.pid}/root{home}")


def fill(file):
    with file.open("wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(file.parent).free)
    assert shutil.disk_usage(file.parent).free == 0


def test_a_full_disk_stops_no_prediction_and_loses_no_case(site, small_home, model_folder):
    traffic, other = Traffic(site), site.folder / "other"
    second = recalibrate(synthetic_cases(60, 1, revised_policy), model_folder, other).version
    for folder in (model_folder, other):
        site.command("models", "add", folder)
    worker = site.start("retrain")
    site.command("models", "retrain")
    traffic.send(150)
    site.wait_for(lambda: "training is put off" in site.log)

    def registry():
        return (small_home / "audit.jsonl").read_bytes(), sorted(small_home.glob("models/**/*"))

    before = registry()
    fill(small_home / "filler")
    services = [worker, site.start("inference", threads=1), site.start("monitor")]
    traffic.send(500)
    site.wait_for(lambda: not traffic.unanswered)
    site.wait_for(lambda: "retrain streams.runtime.retry: waiting for room on the disk" in site.log)

    approval = ("approve", second, "--yes")
    for command in (("add", other), approval):
        refused = site.attempt("models", *command)
        assert refused.returncode == 1
        assert "disk is full" in " ".join(refused.stderr.split())
        assert registry() == before

    (small_home / "filler").unlink()
    traffic.assert_each_is_answered_and_judged_once()
    traffic.assert_each_is_archived_once(shutil.copy(small_home / "cases.sqlite", site.folder))
    site.command("models", *approval)
    site.wait_for(lambda: f"serving model {second}" in site.log)
    site.stop(*services)
