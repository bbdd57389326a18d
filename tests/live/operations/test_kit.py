import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from streams.kafka.topics import TOPIC_USES
from triagewatch.settings import Settings

ROOT = Path(__file__).parents[3]
SERVICES = [*TOPIC_USES, "console"]


@pytest.mark.parametrize("name", SERVICES)
def test_compose_has_every_service_with_every_setting(name, triagewatch):
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"][name]
    assert service["environment"].keys() == {
        f"TRIAGEWATCH_{n.upper()}" for n in Settings.model_fields
    }
    assert name in service["command"]
    assert triagewatch(*service["command"], "--help").status == 0
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))


def test_systemd_accepts_a_unit_for_every_service(systemd_analyze, tmp_path):
    folder = shutil.copytree(ROOT / "examples" / "systemd", tmp_path / "units")
    units = sorted(path for path in folder.iterdir() if path.is_file())
    for unit in units:
        unit.write_text(
            unit.read_text().replace("/opt/triagewatch/bin", str(Path(sys.executable).parent))
        )
    assert {unit.stem.removeprefix("triagewatch-") for unit in units} == {*SERVICES, "backup"}
    ports = re.findall(r"METRICS_PORT=(\d+)", "".join(unit.read_text() for unit in units))
    assert len(set(ports)) == len(TOPIC_USES)

    def complaints():
        done = subprocess.run([systemd_analyze, "verify", *units], capture_output=True, text=True)
        return [line for line in done.stderr.splitlines() if "triagewatch" in line]

    assert complaints() == []
    (folder / "triagewatch-.service.d" / "slip.conf").write_text("[Service]\nRestrat=always\n")
    assert complaints()
