"""The Prometheus metrics that every service has, and its health and readiness, over HTTP."""

import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from http import HTTPStatus
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import REGISTRY, Counter, Gauge, Histogram, Metric, make_wsgi_app
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.registry import Collector

from schemas import InputError
from streams.home.files import UnusableFileError
from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker
from streams.kafka.lag import lag_of
from streams.registry.audit_log import AuditLog
from streams.registry.registry import Registry
from streams.runtime.heartbeat import Heartbeat

RECORDS = Counter("triagewatch_records", "Records that this worker has finished with.")
BATCH_SECONDS = Histogram("triagewatch_batch_seconds", "The time that a batch took.")
DEAD_LETTERS = Counter("triagewatch_dead_letters", "Records that this worker could not use.")
_READY = Gauge("triagewatch_ready", "1 while the service is working, and waiting for nothing.")

log = logging.getLogger(__name__)


class _ReadOnScrape(Collector):
    def __init__(self, read: Callable[[], Iterable[Metric]]) -> None:
        self._read = read

    def describe(self) -> Iterable[Metric]:
        return []  # or registering would read them

    def collect(self) -> Iterable[Metric]:
        try:
            return list(self._read())
        except Exception as error:  # the other metrics, which tell of the outage, must get through
            log.warning("some metrics cannot be read (%s)", type(error).__name__)
            return []


def report_on_scrape(read: Callable[[], Iterable[Metric]]) -> None:
    REGISTRY.register(_ReadOnScrape(read))


def lag_metric(lag: int) -> Metric:
    return GaugeMetricFamily("triagewatch_lag", "Records that the service has yet to read.", lag)


def group_lag(role: str, broker: Broker) -> Iterable[Metric]:
    with closing(Cluster(broker)) as cluster:
        yield lag_metric(lag_of(role, cluster.committed(role), cluster, broker))


def model_statuses(registry: Registry) -> Iterable[Metric]:
    audit_log = AuditLog()  # no model serves from a log that cannot be trusted
    with suppress(UnusableFileError):
        audit_log = registry.audit_log()
    models = GaugeMetricFamily("triagewatch_models", "Models in the registry.", labels=["status"])
    for status in ("live", "suspended", "candidate"):
        models.add_metric([status], len(audit_log.having(status)))
    yield models


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: object) -> None:
        """A probe every few seconds is not news."""


def serve_metrics(host: str, port: int, heartbeat: Heartbeat) -> None:
    """Answer /metrics, /health and /ready from a thread."""
    _READY.set_function(lambda: heartbeat.why_unready is None)
    exposition = make_wsgi_app()

    def answer(request: dict[str, Any], start: Callable[..., Any]) -> Any:
        path = request["PATH_INFO"]
        if path == "/metrics":
            return exposition(request, start)
        probes = {"/health": heartbeat.why_unhealthy, "/ready": heartbeat.why_unready}
        status, text = HTTPStatus.NOT_FOUND, "there are /metrics, /health and /ready"
        if path in probes:
            status = HTTPStatus.SERVICE_UNAVAILABLE if probes[path] else HTTPStatus.OK
            text = probes[path] or "ok"
        start(f"{status.value} {status.phrase}", [("Content-Type", "text/plain")])
        return [f"{text}\n".encode()]

    try:
        server = make_server(host, port, answer, ThreadingWSGIServer, _QuietHandler)
    except OSError as error:
        raise InputError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    log.info("serving /metrics, /health and /ready on %s:%d", host, port)
