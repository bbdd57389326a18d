import json
import re
import threading
import time
from collections import Counter
from contextlib import closing
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller

from streams.alerts.conditions import STUCK_SECONDS
from streams.alerts.memory import AlertMemory
from streams.alerts.observer import Observer
from streams.kafka.clients import Publisher
from streams.kafka.offsets import commit_offsets
from streams.kafka.topics import Outgoing
from tests.live.traffic import Traffic
from tests.servers.ports import LOOPBACK, free_port
from tests.servers.prometheus import Prometheus
from triagewatch.settings import Settings

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def webhook():
    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.alerts += [alert] * server.is_up
            self.send_response(200 if server.is_up else 503)
            self.end_headers()

    with HTTPServer((LOOPBACK, 0), Hook) as server:
        server.alerts, server.is_up = [], True
        server.url = f"json://{LOOPBACK}:{server.server_port}/"
        server.titled = lambda words: [a for a in server.alerts if re.search(words, a["title"])]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def mail():
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            self.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    inbox = Inbox()
    controller = Controller(inbox, hostname=LOOPBACK, port=free_port(), server_hostname="mail")
    inbox.url = (
        f"mailto://{LOOPBACK}:{controller.port}?from=triagewatch@example.org&to=lead@example.org"
    )
    controller.start()
    yield inbox
    controller.stop()


@pytest.mark.early
def test_an_incident_reaches_mail_a_webhook_and_prometheus_once(
    site, running, mail, webhook, model_folder, another_model, tmp_path
):
    port, traffic = free_port(count=5), Traffic(site)
    site.environment |= {
        "TRIAGEWATCH_ALERT_URLS": f"{mail.url},{webhook.url}",
        "TRIAGEWATCH_ALERT_REMINDER": "PT4S",
        "TRIAGEWATCH_URGENCY": "1,2",
        "TRIAGEWATCH_CONSOLE_URL": "https://console.example.org",
        "TRIAGEWATCH_RESULTS_TO": f"mllp://{LOOPBACK}:{free_port()}",
    }
    site.command("models", "add", model_folder)
    services = site.start("all", metrics_port=port, threads=1)
    with running(
        Prometheus(tmp_path / "prometheus", EXAMPLES / "alerts.yml", list(range(port, port + 5)))
    ) as prometheus:
        site.wait_for(lambda: all(map(site.workers, ("monitor", "inference"))))
        site.send(
            "referrals",
            [{"referral_id": "zebra", "text": "zebra", "received_at": time.time() - 86_400}],
        )
        site.wait_for(lambda: prometheus.query('ALERTS{alertname="TriageFeedIsSilent"}'))
        site.command("erase", "zebra")

        webhook.is_up = False
        traffic.send_drift()
        incident = site.wait_for(lambda: traffic.alarms)[0]["incident_id"]
        site.wait_for(lambda: any("Reminder: The triage model" in each["Subject"] for each in mail))
        assert "503" in site.attempt("doctor").stdout
        webhook.is_up = True
        site.command("incidents", "acknowledge", incident)
        (alert,) = site.wait_for(lambda: webhook.titled(r"\] The triage model .* decisions"))
        assert f"https://console.example.org/incident-{incident}" in alert["message"]

        candidate = site.command("models", "add", another_model()).split()[1]
        site.wait_for(lambda: webhook.titled(rf"\] Candidate model {candidate}"))
        reminders = len(webhook.titled("Reminder"))
        assert site.command("test-alert", "--hold", 0).count("has taken it") == 2
        site.command("models", "suspend")
        site.wait_for(lambda: webhook.titled("suspended"))
        for alert in ('TriageModelHasDrifted",kind="test', "TriageModelIsSuspended"):
            site.wait_for(
                lambda name=alert: prometheus.query(
                    f'ALERTS{{alertname="{name}",alertstate="firing"}}'
                )
            )
        panels = json.loads((EXAMPLES / "grafana.json").read_text())["panels"]
        queries = [target["expr"] for panel in panels for target in panel["targets"]]
        names = set(re.findall(r"triagewatch_\w+", (EXAMPLES / "alerts.yml").read_text()))
        for query in (*queries, *names):  # on a busy machine a scrape may be missed
            site.wait_for(lambda query=query: prometheus.query(query))

    site.stop(services)
    site.start("alerts")
    site.command("test-alert", "--hold", 0)
    assert len(webhook.titled("Reminder")) == reminders
    for titles in ([each["Subject"] for each in mail], [each["title"] for each in webhook.alerts]):
        told = Counter(
            title for title in titles if "Reminder" not in title and "Warning" not in title
        )
        assert all(count == (2 if "TEST" in title else 1) for title, count in told.items()), told
    assert not re.search("zebra|outcome-", str(webhook.alerts) + "".join(map(str, mail)))


def test_people_hear_that_it_cannot_tell_when_kafka_and_redis_are_gone(site, webhook):
    gone = {
        "kafka": f"{LOOPBACK}:{free_port()}",
        "redis": f"redis://:zebra@{LOOPBACK}:{free_port()}",
    }
    service = site.start("alerts", alert_urls=webhook.url, **gone)
    (alert,) = site.wait_for(lambda: webhook.alerts, pause=1)
    assert "Cannot tell" in alert["title"]
    assert re.search("Redis.*Kafka", alert["message"])
    assert "zebra" not in alert["message"] + site.log
    site.stop(service)


def test_results_that_are_stuck_are_told_of_until_they_have_caught_up(site):
    settings = Settings(kafka=site.kafka_address, redis=site.redis_url, prefix=site.prefix)
    broker = settings.broker
    observer = Observer(
        broker, settings.redis_connection, site.folder, settings.join_retention, str
    )
    observer.new_events(AlertMemory())
    with closing(Publisher(broker)) as publisher:
        (partition, _), *_ = publisher.place([Outgoing(broker.topics.predictions, "a", b"{")] * 3)

    def is_stuck(read_to, at):
        commit_offsets(broker, "results", {partition: read_to})
        return [
            each.holds for each in observer.look(at).conditions if each.alert.subject == "results"
        ]

    looks = [(1, 0), (1, STUCK_SECONDS), (2, STUCK_SECONDS + 5), (3, STUCK_SECONDS + 10)]
    assert [is_stuck(*look) for look in looks] == [[], [True], [], [False]]
