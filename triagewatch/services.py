"""Starts the live services. Each imports only what it needs, so a monitor loads no model."""

import os
import signal
import subprocess
import sys
import threading

from streams.heartbeat import Heartbeat
from streams.logs import start_logging
from streams.outages import outlast_outages
from streams.registry import Registry
from triagewatch.settings import Settings

ROLES = ("inference", "monitor", "retrain")
CHECK_SECONDS = 0.2


def run_service(role: str, settings: Settings) -> None:
    start_logging(settings.log_level)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    broker, registry = settings.broker, Registry(settings.home.absolute())
    heartbeat = Heartbeat.of(settings.prefix, role)
    outlast_outages(broker.create_topics, settings.join_retention)
    if role == "monitor":
        from streams.monitoring.service import run_monitor

        run_monitor(broker, settings.redis.get_secret_value(), settings.monitor_rules, heartbeat)
    elif role == "inference":
        from streams.inference.service import run_inference

        run_inference(broker, registry, settings.inference_rules, heartbeat)
    else:
        from streams.retraining.service import run_retraining

        run_retraining(broker, registry, settings.retraining_rules, heartbeat)


def run_all(settings: Settings) -> None:
    """One process a service. If one ends, all do, so that whatever started us can tell."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    environment = os.environ | {"TRIAGEWATCH_THREADS": str(settings.threads or "")}
    command = [sys.executable, "-P", "-m", "triagewatch", "run"]
    services = [subprocess.Popen([*command, role], env=environment) for role in ROLES]
    ended: list[int] = []
    while not ended and not stopping.wait(CHECK_SECONDS):
        ended = [status for service in services if (status := service.poll()) is not None]
    for service in services:
        service.terminate()
    for service in services:
        service.wait()
    if not stopping.is_set():
        sys.exit(max(1, *ended))
