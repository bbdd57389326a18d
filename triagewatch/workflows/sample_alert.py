"""What `test-alert` does: a made-up incident takes the path of a real one."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from redis import RedisError

from streams.alerts.destinations import Destination
from streams.alerts.memory import AlertMemory, memory_file
from streams.kafka.admin import Cluster
from streams.kafka.clients import Publisher
from streams.kafka.topics import Outgoing
from streams.monitoring.drift.sample_incident import SampleIncident
from triagewatch.output.errors import explain_fault
from triagewatch.settings import Settings

# Prometheus scrapes once a minute by default, and Alertmanager waits half a minute more.
PROMETHEUS_SECONDS = 150
DELIVERY_SECONDS = 20


class SampleAlert:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._incident = settings, SampleIncident()
        self.id = self._incident.incident_id

    @contextmanager
    def opened(self, seconds: float) -> Iterator[str | None]:
        """Gives the reason if the monitor's metrics cannot show it."""
        settings, topic = self._settings, self._settings.broker.topics.drift
        with closing(Cluster(settings.broker)) as cluster:
            cluster.provide([topic], settings.join_retention)
        why_not = None
        try:
            settings.store.raise_test_alert(max(seconds, PROMETHEUS_SECONDS))
        except RedisError as error:
            why_not = explain_fault(error)
        with closing(Publisher(settings.broker)) as publisher:
            publisher.publish([Outgoing.to(topic, self._incident.event("drift"))])
            try:
                yield why_not
                time.sleep(seconds)
            finally:
                publisher.publish([Outgoing.to(topic, self._incident.event("resolved"))])

    def failures(self, destinations: Sequence[Destination]) -> dict[str, str] | None:
        """By destination. None if no alerts service has read the incident."""
        deadline, last = time.monotonic() + DELIVERY_SECONDS, self._incident.event("resolved")
        while True:
            memory, failures = AlertMemory.read(memory_file(self._settings.home)), {}
            for each in destinations:
                if (outbox := memory.outboxes.get(each.key)) is None:
                    failures[each.key] = "the alerts service was started without it"
                elif any(alert.subject == self.id for alert in outbox.waiting):
                    failures[each.key] = outbox.failure or "it is slow to answer"
            has_read = last.event_id in memory.events_seen
            if (has_read and not failures) or time.monotonic() > deadline:
                return failures if has_read else None
            time.sleep(0.2)
