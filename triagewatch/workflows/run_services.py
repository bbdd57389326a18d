"""Starts the live services. Each imports only what it needs, so a monitor loads no model."""

import logging
import os
import signal
import ssl
import subprocess
import sys
import threading
from typing import NoReturn

from streams.kafka.topics import SERVICE_NAMES
from streams.registry.registry import Registry
from streams.runtime.context import STOP_SIGNALS, ServiceContext
from streams.runtime.heartbeat import Heartbeat
from streams.runtime.logs import start_logging
from streams.runtime.metrics import serve_metrics
from triagewatch.settings import Settings, settings_source

CHILD_POLL_SECONDS = 0.2

log = logging.getLogger(__name__)


def _start_process(role: str, settings: Settings) -> Heartbeat:
    start_logging(role, settings.log_level, settings.log_format)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: sys.exit(0))
    log.info("settings from %s; home folder %s", settings_source(), settings.home.absolute())
    if role in ("listen", "serve") and not (settings.hl7_label or settings.fhir_label):
        log.warning(
            "no label will be read from an EHR's messages, as neither hl7_label nor fhir_label is "
            "set; --config names the settings file"
        )
    heartbeat = Heartbeat(settings.prefix, role)
    if settings.metrics_port:
        serve_metrics(settings.metrics_host, settings.metrics_port, heartbeat)
    return heartbeat


def _start_service(role: str, settings: Settings) -> tuple[ServiceContext, Registry]:
    heartbeat, home = _start_process(role, settings), settings.home.absolute()
    context = ServiceContext(role, settings.broker, settings.join_retention, heartbeat, home)
    return context, Registry(home)


def run_service(role: str, settings: Settings) -> None:
    if role == "alerts":
        _run_alerts(settings)
    if role == "results":
        from streams.delivery.service import run_results

        receiver = settings.receiver  # a missing setting is told without a wait for Kafka
        context, registry = _start_service(role, settings)
        run_results(context, registry, receiver, settings.mapping, settings.results_max_age)
    context, registry = _start_service(role, settings)
    if role == "monitor":
        from streams.monitoring.service import run_monitor

        run_monitor(context, settings.store, settings.monitor_rules, registry.home)
    elif role == "inference":
        from streams.inference.service import run_inference

        run_inference(context, registry, settings.inference_rules)
    else:
        from streams.retraining.service import run_retraining

        run_retraining(context, registry, settings.retraining_rules)


def _run_alerts(settings: Settings) -> NoReturn:
    from streams.alerts.observer import Observer
    from streams.alerts.service import run_alerts
    from triagewatch.output.errors import explain_fault

    heartbeat, home = _start_process("alerts", settings), settings.home.absolute()
    servers = settings.broker, settings.redis_connection
    observer = Observer(*servers, home, settings.join_retention, explain_fault)
    run_alerts(observer, settings.destinations, settings.alert_reminder, heartbeat)


def run_listener(settings: Settings, host: str, port: int, tls: ssl.SSLContext | None) -> NoReturn:
    from streams.intake.mllp import MllpListener

    context, _ = _start_service("listen", settings)
    MllpListener(context, settings.mapping).run(host, port, tls)


def run_api(settings: Settings, host: str, port: int, tls: ssl.SSLContext | None) -> NoReturn:
    from streams.api.server import ApiServer

    token = settings.api_secret
    ApiServer(*_start_service("serve", settings), settings.mapping, token).run(host, port, tls)


def run_all(settings: Settings) -> None:
    """One process a service. If one ends, all do, so that whatever started us can tell."""
    stopping = threading.Event()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: stopping.set())
    services = {}
    for role in settings.groups + ["alerts"] * settings.has_alerts:
        port = settings.metrics_port and settings.metrics_port + SERVICE_NAMES.index(role)
        own = {"TRIAGEWATCH_THREADS": settings.threads, "TRIAGEWATCH_METRICS_PORT": port}
        command = [sys.executable, "-P", "-m", "triagewatch", "run", role]
        environment = os.environ | {name: str(value or "") for name, value in own.items()}
        services[role] = subprocess.Popen(command, env=environment)
    ended: dict[str, int] = {}
    while not ended and not stopping.wait(CHILD_POLL_SECONDS):
        ended = {
            role: each.returncode for role, each in services.items() if each.poll() is not None
        }
    for service in services.values():
        service.terminate()
    for service in services.values():
        service.wait()
    if not stopping.is_set():
        start_logging("all", settings.log_level, settings.log_format)
        for role, status in ended.items():
            log.error("%s ended with status %d, so the others were stopped", role, status)
        sys.exit(max(1, *ended.values()))
