"""The alerts service's loop. It is no Faust agent, as it must speak when Kafka is down."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import timedelta
from typing import NoReturn

from filelock import Timeout
from prometheus_client import Counter, Gauge

from schemas import InputError
from streams.alerts.destinations import Destination
from streams.alerts.memory import AlertMemory, Outbox, memory_file
from streams.alerts.observer import Observer
from streams.alerts.tracker import AlertTracker
from streams.home.files import UnusableFileError, lock_at
from streams.runtime.heartbeat import Heartbeat

STEP_SECONDS = 1
LOOK_SECONDS = 5
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2, 60

SENT = Counter("triagewatch_alerts_sent", "Alerts that a destination has taken.")
UNDELIVERED = Gauge("triagewatch_alerts_undelivered", "Alerts that a destination has yet to take.")

log = logging.getLogger(__name__)


class AlertsService:
    """An alert is stored before it is sent, so a crash may repeat one, and loses none."""

    def __init__(
        self,
        observer: Observer,
        destinations: Sequence[Destination],
        reminder: timedelta,
        heartbeat: Heartbeat,
    ) -> None:
        self._observer, self._destinations, self._heartbeat = observer, destinations, heartbeat
        self._path, self._started_at = memory_file(observer.home), time.time()
        try:
            self._memory = AlertMemory.read(self._path)
        except UnusableFileError as fault:
            log.warning("what is still open will be sent again: %s", fault)
            self._memory = AlertMemory()
        known = self._memory.outboxes
        self._memory.outboxes = {
            each.key: known.get(each.key) or self._new_outbox() for each in destinations
        }
        self._tracker = AlertTracker(self._memory, reminder)
        self._stored: AlertMemory | None = None
        self._looked_at, self._has_warned = 0.0, False
        self._retries: dict[str, tuple[float, float]] = {}  # when, and after what pause

    def step(self) -> None:
        is_first = self._memory.drift_topic_id is None
        events, now = self._observer.new_events(self._memory), time.time()
        is_due = is_first or time.monotonic() - self._looked_at >= LOOK_SECONDS
        found = self._observer.look(now) if is_due else None
        if found and is_first:
            history = [event for event, at in events if at < self._started_at]
            self._tracker.note_history(history, found.still_open, now)
        self._tracker.note_events([event for event, _ in events], now)
        if found:
            self._looked_at = time.monotonic()
            self._tracker.note_conditions(found.conditions, now)
            self._tracker.remind_of_incidents(found.still_open or (), found.audit_log, now)
        self._store()
        for destination in self._destinations:
            self._deliver(destination, self._memory.outboxes[destination.key])
        self._report()

    def _new_outbox(self) -> Outbox:
        """A destination that is added, or whose URL is mended, hears of what is still open."""
        return Outbox(waiting=[known.opening for known in self._memory.open.values()])

    def _deliver(self, destination: Destination, outbox: Outbox) -> None:
        retry_at, pause = self._retries.get(destination.key, (0.0, FIRST_RETRY_SECONDS))
        while outbox.waiting and time.monotonic() >= retry_at:
            alert = outbox.waiting[0]
            outbox.failure = destination.send(alert)
            if outbox.failure:
                log.warning("%s did not take an alert: %s", destination.name, outbox.failure)
                # The fault may lie in this one, so those about other subjects go next.
                outbox.waiting.sort(key=lambda each: each.subject == alert.subject)
                retry_at = time.monotonic() + pause
                self._retries[destination.key] = retry_at, min(2 * pause, LONGEST_RETRY_SECONDS)
            else:
                log.info("told %s: %s", destination.name, alert.title)
                del outbox.waiting[0]
                self._retries.pop(destination.key, None)
                SENT.inc()
            self._store()

    def _store(self) -> None:
        """A full disk must not stop alerts."""
        try:
            if self._memory != self._stored:
                self._memory.write(self._path)
                self._stored, self._has_warned = self._memory.model_copy(deep=True), False
        except OSError as error:
            if not self._has_warned:
                log.warning(
                    "%s cannot be written (%s), so a restart may repeat alerts",
                    self._path,
                    error.strerror,
                )
            self._has_warned = True

    def _report(self) -> None:
        outboxes = self._memory.outboxes
        UNDELIVERED.set(sum(len(each.waiting) for each in outboxes.values()))
        self._heartbeat.beat()
        failing = [each.name for each in self._destinations if outboxes[each.key].failure]
        if failing or self._observer.kafka_fault:
            self._heartbeat.wait_for(", ".join(failing) or "Kafka")


def run_alerts(
    observer: Observer,
    destinations: Sequence[Destination],
    reminder: timedelta,
    heartbeat: Heartbeat,
) -> NoReturn:
    observer.home.mkdir(parents=True, exist_ok=True)
    try:
        only_one = lock_at(observer.home / "alerts.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another alerts service is using {observer.home}") from None
    service = AlertsService(observer, destinations, reminder, heartbeat)
    log.info("alerting %s", ", ".join(each.name for each in destinations))
    with only_one, ExitStack() as cleanup:
        cleanup.callback(heartbeat.stop)
        while True:
            service.step()
            time.sleep(STEP_SECONDS)
