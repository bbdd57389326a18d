"""A Prometheus that scrapes some ports, and evaluates our rules."""

import json
from pathlib import Path
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import urlopen

from tests.servers import programs
from tests.servers.ports import LOOPBACK
from tests.servers.server import Server


class Prometheus(Server):
    name = "Prometheus"
    has_image = False

    def __init__(self, folder: Path, rules: Path, ports: list[int]) -> None:
        super().__init__(folder)
        targets = [{"targets": [f"{LOOPBACK}:{port}" for port in ports]}]
        self._config = {
            "global": {"scrape_interval": "4s", "evaluation_interval": "1s"},
            "rule_files": [str(rules)],
            "scrape_configs": [{"job_name": "triagewatch", "static_configs": targets}],
        }

    def query(self, expression: str) -> list[dict]:
        address = f"http://{self.address}/api/v1/query?{urlencode({'query': expression})}"
        with urlopen(address, timeout=30) as response:
            return json.load(response)["data"]["result"]

    def answers(self) -> bool:
        try:
            return bool(self.query("vector(1)"))
        except URLError:
            return False

    def _prepare_command(self) -> list[str]:
        (self.folder / "prometheus.yml").write_text(json.dumps(self._config))
        files = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
        return [str(programs.prometheus()), *files, f"--web.listen-address={self.address}"]
