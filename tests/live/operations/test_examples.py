import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from streams.monitoring.drift.sample_incident import SampleIncident

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def pager():
    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            server.calls.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.calls = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def subscriber(site, pager):
    url = f"http://127.0.0.1:{pager.server_port}/"
    command = [sys.executable, EXAMPLES / "alert_subscriber.py", url]
    with subprocess.Popen(command, env=site.environment, cwd=site.folder) as process:
        try:
            yield
        finally:
            process.terminate()


def test_the_ehr_client_gets_an_answer_to_each_referral(site, model_folder):
    site.command("models", "add", model_folder)
    site.start("inference", blind_share=0)
    command = [sys.executable, EXAMPLES / "ehr_client.py", "Crushing chest pain at rest", " "]
    lines = subprocess.check_output(command, env=site.environment, text=True).splitlines()
    advice = dict(line.split(" ", 1) for line in lines)
    assert len(advice) == 2
    for prediction in site.predictions(list(advice)):
        assert advice[prediction["referral_id"]].startswith(prediction["predicted"] or "triage by")


def test_the_subscriber_pages_once_an_incident_and_not_for_history(site, pager):
    over, ancient, current = SampleIncident(), SampleIncident(), SampleIncident()
    old = ancient.event("drift").model_dump(mode="json") | {"raised_at": "2020-01-01T00:00:00Z"}
    history = [over.event("drift"), over.event("resolved"), over.event("drift")]
    site.send("drift", [old, *(e.encode() for e in (*history, *[current.event("drift")] * 2))])
    with subscriber(site, pager):
        site.wait_for((site.folder / "open-pages.json").exists)
    with subscriber(site, pager):
        site.send("drift", [current.event("resolved").encode()])
        site.wait_for(lambda: len(pager.calls) == 2)
        sample = site.command("test-alert", "--hold", 2).split()[2]
        site.wait_for(lambda: len(pager.calls) == 4)
    assert [(call["action"], call["incident_id"]) for call in pager.calls] == [
        (action, incident)
        for incident in (current.incident_id, sample)
        for action in ("open", "close")
    ]
    assert pager.calls[-1]["test"]
    assert pager.calls[-1]["summary"].startswith("TEST")
