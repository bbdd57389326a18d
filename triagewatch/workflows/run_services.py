"""Starts the live services. Each imports only what it needs, so a monitor loads no model."""

import asyncio
import os
import signal
import ssl
import subprocess
import sys
import threading
from typing import NoReturn

from streams.kafka.topics import ROLES
from streams.registry.registry import Registry
from streams.runtime.context import STOP_SIGNALS, ServiceContext
from streams.runtime.heartbeat import Heartbeat
from streams.runtime.logs import start_logging
from streams.runtime.metrics import serve_metrics
from triagewatch.settings import Settings

CHILD_POLL_SECONDS = 0.2


def _start_service(role: str, settings: Settings) -> ServiceContext:
    start_logging(role, settings.log_level, settings.log_format)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: sys.exit(0))
    heartbeat = Heartbeat(settings.prefix, role)
    if settings.metrics_port:
        serve_metrics(settings.metrics_host, settings.metrics_port, heartbeat)
    return ServiceContext(role, settings.broker, settings.join_retention, heartbeat)


def run_service(role: str, settings: Settings) -> None:
    context, registry = _start_service(role, settings), Registry(settings.home.absolute())
    if role == "monitor":
        from streams.monitoring.service import run_monitor

        run_monitor(context, settings.store, settings.monitor_rules, registry.home)
    elif role == "inference":
        from streams.inference.service import run_inference

        run_inference(context, registry, settings.inference_rules)
    else:
        from streams.retraining.service import run_retraining

        run_retraining(context, registry, settings.retraining_rules)


def run_listener(settings: Settings, host: str, port: int, tls: ssl.SSLContext | None) -> NoReturn:
    from streams.intake.mllp import MllpListener

    context = _start_service("listen", settings)
    serving = MllpListener(context, settings.mapping).serve(host, port, tls)
    if why_again := asyncio.new_event_loop().run_until_complete(serving):
        context.start_again(why_again)
    context.heartbeat.stop()
    os._exit(0)  # without waiting for Kafka: a sender repeats what we have not acknowledged


def run_all(settings: Settings) -> None:
    """One process a service. If one ends, all do, so that whatever started us can tell."""
    stopping = threading.Event()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: stopping.set())
    services = []
    for place, role in enumerate(ROLES):
        own = {
            "TRIAGEWATCH_THREADS": str(settings.threads or ""),
            "TRIAGEWATCH_METRICS_PORT": str(
                settings.metrics_port + place if settings.metrics_port else ""
            ),
        }
        command = [sys.executable, "-P", "-m", "triagewatch", "run", role]
        services.append(subprocess.Popen(command, env=os.environ | own))
    ended: list[int] = []
    while not ended and not stopping.wait(CHILD_POLL_SECONDS):
        ended = [status for service in services if (status := service.poll()) is not None]
    for service in services:
        service.terminate()
    for service in services:
        service.wait()
    if not stopping.is_set():
        sys.exit(max(1, *ended))
