"""An HL7 v2 sender that shares no code with the product: HAPI, which validates what it reads."""

import subprocess
from pathlib import Path

from tests.servers import programs
from tests.servers.ports import LOOPBACK

VERSION = "2.6.0"
TIMEOUT_S = 120


class Hapi:
    name = "HAPI"

    def __enter__(self) -> None:
        jars, source = programs.hapi_jars(VERSION) / "*", Path(__file__).with_name("Sender.java")
        self._command = [programs.java(), "-XX:TieredStopAtLevel=1", "-cp", jars, source]

    def __exit__(self, *exception: object) -> None:
        pass

    def send(self, port: int, messages: list[str], *fields: str) -> list[list[str]]:
        """Return these fields, such as MSA-1, of each message's acknowledgement."""
        command = [*self._command, LOOPBACK, str(port), *fields]
        sent = "\n".join(messages).encode()
        done = subprocess.run(command, input=sent, capture_output=True, timeout=TIMEOUT_S)
        assert done.returncode == 0, done.stderr.decode()
        return [line.split("\t")[:-1] for line in done.stdout.decode().splitlines()]
