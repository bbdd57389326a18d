"""An EHR's port for results, which shares no code with the product: HAPI parses and answers."""

import socket
from pathlib import Path

from tests.servers import programs
from tests.servers.hapi.sender import VERSION
from tests.servers.ports import LOOPBACK
from tests.servers.server import Server

FIELDS = {
    "control_id": "/MSH-10",
    "to": "/MSH-5",
    "patient": "/.PID-3",
    "visit": "/.PV1-19",
    "authority": "/.PV1-19-4",
    "referral": "/.OBR-2",
    "level": "/.OBSERVATION(0)/OBX-5-1",
    "words": "/.OBSERVATION(0)/OBX-5-2",
    "detail": "/.OBSERVATION(1)/OBX-5",
}


class HapiReceiver(Server):
    name = "HAPI"
    has_image = False

    @property
    def results(self) -> list[dict[str, str]]:
        lines = self._process.log().splitlines(keepends=True)
        rows = (
            each[:-1].split("\t")[1:]
            for each in lines
            if each.startswith("RESULT\t") and each.endswith("\n")
        )
        return [dict(zip(FIELDS, row, strict=True)) for row in rows]

    def answer_all(self) -> None:
        (self.folder / "go").touch()

    def answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0

    def _prepare_command(self) -> list[str]:
        jars, source = programs.hapi_jars(VERSION) / "*", Path(__file__).with_name("Receiver.java")
        return [
            *map(str, (programs.java(), "-Dstdout.encoding=UTF-8", "-cp", jars, source, self.port)),
            *FIELDS.values(),
        ]
