"""The retraining worker's shell: Faust brings the cases, and a process of its own trains."""

import logging
import math
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable

from filelock import FileLock, Timeout
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from schemas import InputError
from streams.errors import StartAgainError
from streams.intake.topic_source import TopicSource
from streams.kafka.offsets import commit_offsets
from streams.kafka.topics import Outgoing, Partition, Record
from streams.registry.announced import OtherSiteError
from streams.registry.registry import Registry
from streams.retraining.job import Job, JobFile
from streams.retraining.retrainer import Retrainer
from streams.retraining.rules import RetrainingRules
from streams.runtime import logs, metrics
from streams.runtime.agent import Service, run_agent
from streams.runtime.backlog import Batching
from streams.runtime.context import ServiceContext

NEARLY_CAUGHT_UP = 50  # records: on a busy stream a few are always under way
REVIEW_SECONDS = 2.0
PAUSE_AFTER_A_CRASH_SECONDS = 5.0
PAUSE_FOR_ROOM_SECONDS = 10.0
LEAVES_ITS_GROUP_SECONDS = 30  # Kafka drops a worker that was killed after ten

log = logging.getLogger(__name__)


class RetrainingService(Service):
    batching = Batching(records=2000, seconds=0.25, bytes=8_000_000)

    def __init__(self, context: ServiceContext, registry: Registry, rules: RetrainingRules) -> None:
        self._context, self._registry, self._rules = context, registry, rules
        self._announcer = context.announcer(registry)
        context.retry(_wait_to_be_alone, context, registry)
        self._retrainer = context.retry(
            Retrainer, registry, context.topics, rules, TopicSource(context)
        )
        self._read_before = context.retry(context.read_to)
        context.retry(self._go_back_for_the_archive)
        self._training: subprocess.Popen[bytes] | None = None
        self._reviewed_at = self._rest_until = 0.0

    def handle(self, records: list[Record]) -> None:
        topics, read_before = self._context.topics, self._read_before
        is_again = any(
            r.offset < read_before.get(Partition(r.topic, r.partition), 0) for r in records
        )
        # Inference and the monitor read the same records and report those that are unusable.
        dead_letters = self._retrainer.consume(records, None if is_again else time.time())
        own = [letter for letter in dead_letters if letter.topic == topics.drift]
        self._context.publish([Outgoing.to(topics.dead_letters, letter) for letter in own])
        metrics.DEAD_LETTERS.inc(len(own))

    def tick(self) -> bool:
        if time.monotonic() - self._reviewed_at >= REVIEW_SECONDS:
            self._review()
            self._reviewed_at = time.monotonic()
        return False

    def close(self) -> None:
        self._rest_until = math.inf
        if training := self._training:
            training.terminate()  # the job says "training", so the next worker resumes it

    def _go_back_for_the_archive(self) -> None:
        """One that is restored, rebuilt or new lacks cases and erasures that were read before."""
        self._retrainer.check_archive(time.time())
        if missed := self._retrainer.missed(self._read_before):
            log.info("reading again what the archive lacks")
            firsts = self._context.cluster.beginnings(self._context.inputs)
            if gone := sum(max(0, firsts.get(p, 0) - at) for p, at in missed.items()):
                log.warning("the archive may lack up to %d records that Kafka no longer has", gone)
            commit_offsets(self._context.broker, self._context.role, missed)

    def _review(self) -> None:
        self._announcer.announce()
        self._retrainer.check_archive(time.time())
        self._retrainer.forget_old_cases(time.time())
        if self._announcer.audit_log() is None:  # archiving goes on, and training waits
            return
        if training := self._training:
            if training.poll() is None:
                return
            self._training = None  # first, because a full disk has this method called again
            result, _ = training.communicate()
            if status := training.returncode:
                self._rest_until = time.monotonic() + PAUSE_AFTER_A_CRASH_SECONDS
                self._retrainer.note_crash(f"the training process ended with status {status}")
            elif result:
                self._retrainer.note_attempt(Job.model_validate_json(result))
        if self._is_behind():  # the archive lacks cases that Kafka has
            return
        due = self._retrainer.is_due(time.time()) or self._retrainer.has_candidate_to_score()
        if due and time.monotonic() >= self._rest_until:
            self._start_training()

    def _is_behind(self) -> bool:
        context = self._context
        read_to, ends = (
            context.cluster.committed(context.role),
            context.cluster.ends(context.inputs),
        )
        return sum(end - read_to.get(p, 0) for p, end in ends.items()) > NEARLY_CAUGHT_UP

    def _start_training(self) -> None:
        # Only training waits: cases and erasures need far less room, and must go on.
        if not self._registry.has_room_for_a_model():
            log.warning("training is put off until %s has room for a model", self._registry.home)
            self._rest_until = time.monotonic() + PAUSE_FOR_ROOM_SECONDS
            return
        # A process of its own gives its memory back, and cannot stall consumption.
        command = [sys.executable, "-P", "-m", "streams.retraining.training_process"]
        arguments = [str(self._registry.home), self._rules.model_dump_json(), *logs.in_use()]
        self._training = subprocess.Popen([*command, *arguments], stdout=subprocess.PIPE)


def run_retraining(context: ServiceContext, registry: Registry, rules: RetrainingRules) -> None:
    try:
        only_worker = context.retry(FileLock(registry.home / "worker.lock", timeout=0).acquire)
    except Timeout:
        raise InputError(f"another retraining worker is using {registry.home}") from None
    metrics.report_on_scrape(lambda: metrics.group_lag(context.role, context.broker))
    metrics.report_on_scrape(lambda: metrics.model_statuses(registry))
    metrics.report_on_scrape(lambda: _job_and_disk(registry))
    with only_worker:
        try:
            service = RetrainingService(context, registry, rules)
        except StartAgainError as change:
            context.start_again(str(change))
        run_agent(context, service)


def _wait_to_be_alone(context: ServiceContext, registry: Registry) -> None:
    """Two workers would each archive a part of the cases."""
    deadline = time.monotonic() + LEAVES_ITS_GROUP_SECONDS
    if context.cluster.has_members(context.role):
        log.info("waiting for another retraining worker to leave")
    while context.cluster.has_members(context.role):
        if time.monotonic() > deadline:
            raise OtherSiteError(
                f"a retraining worker with another home folder than {registry.home} is using the "
                f"prefix {context.topics.prefix}; a site has one home folder and one such worker"
            )
        time.sleep(0.5)


def _job_and_disk(registry: Registry) -> Iterable[Metric]:
    job = JobFile(registry.home).read().job
    states = GaugeMetricFamily("triagewatch_retraining", "1 for the job's state.", labels=["state"])
    for state in ("waiting for labels", "training", "failed"):
        states.add_metric([state], job is not None and job.state == state)
    yield states
    free = shutil.disk_usage(registry.home).free
    yield GaugeMetricFamily("triagewatch_disk_free_bytes", "Room under the home folder.", free)
