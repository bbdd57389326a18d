"""The retraining worker's shell: a kafka-python consumer, and a process that trains."""

import subprocess
import sys
import time
from contextlib import ExitStack, suppress

from filelock import FileLock, Timeout
from kafka.errors import CommitFailedError, RebalanceInProgressError

from schemas import InputError
from streams.announcer import announce_steps
from streams.broker import Broker, Publisher, poll
from streams.heartbeat import Heartbeat
from streams.outages import outlast_outages
from streams.registry import Registry
from streams.retraining.retrainer import Retrainer
from streams.retraining.rules import RetrainingRules
from streams.topics import Outgoing, Record

BATCH_SIZE = 2000
POLL_MS = 500
REVIEW_SECONDS = 2.0
PAUSE_AFTER_A_CRASH_SECONDS = 5.0


class RetrainingService:
    def __init__(self, broker: Broker, registry: Registry, rules: RetrainingRules) -> None:
        self._topics, self._registry, self._rules = broker.topics, registry, rules
        self._publish = Publisher(broker).publish
        self._consumer = broker.consumer("retrain")
        self._consumer.subscribe(list(self._topics.for_retraining))
        self._retrainer = Retrainer(registry, self._topics, rules)
        self._training: subprocess.Popen[bytes] | None = None
        self._reviewed_at = self._rest_until = 0.0

    def work(self) -> None:
        records = outlast_outages(poll, self._consumer, BATCH_SIZE, POLL_MS)
        if records:
            outlast_outages(self._handle, records)
        # In a backlog the archive lacks cases that Kafka has, so training waits for its end.
        if len(records) < BATCH_SIZE and time.monotonic() - self._reviewed_at >= REVIEW_SECONDS:
            self._reviewed_at = time.monotonic()
            self._review()

    def close(self) -> None:
        if self._training:
            self._training.terminate()  # the job says "training", so the next worker resumes it
        self._consumer.close(timeout_ms=2000)

    def _handle(self, records: list[Record]) -> None:
        # Inference and the monitor read the same records and report those that are unusable.
        dead_letters = self._retrainer.consume(records, time.time())
        own = [letter for letter in dead_letters if letter.topic == self._topics.drift]
        self._publish([Outgoing.to(self._topics.dead_letters, letter) for letter in own])
        # After a rebalance the records come again, which changes nothing.
        with suppress(CommitFailedError, RebalanceInProgressError):
            self._consumer.commit()

    def _review(self) -> None:
        outlast_outages(announce_steps, self._registry, self._topics.models, self._publish)
        self._retrainer.forget_old_cases(time.time())
        if self._training:
            status = self._training.poll()
            if status is None:
                return
            if status:
                self._retrainer.note_crash(f"the training process ended with status {status}")
            self._training = None
            self._rest_until = time.monotonic() + PAUSE_AFTER_A_CRASH_SECONDS * bool(status)
        due = self._retrainer.is_due(time.time()) or self._retrainer.has_candidate_to_score()
        if due and time.monotonic() >= self._rest_until:
            # A process of its own gives its memory back, and cannot stall consumption.
            command = [sys.executable, "-P", "-m", "streams.retraining.training_process"]
            arguments = [str(self._registry.home), self._rules.model_dump_json()]
            self._training = subprocess.Popen([*command, *arguments])


def run_retraining(
    broker: Broker, registry: Registry, rules: RetrainingRules, heartbeat: Heartbeat
) -> None:
    try:
        only_worker = FileLock(registry.home / "worker.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another retraining worker is using {registry.home}") from None
    # A signal ends the loop by an exception, wherever it is: every step is safe to cut short.
    with only_worker, ExitStack() as cleanup:
        cleanup.callback(heartbeat.stop)
        service = outlast_outages(RetrainingService, broker, registry, rules)
        cleanup.callback(service.close)
        while True:
            service.work()
            heartbeat.beat()
