"""Files cases in the archive, opens a job on an incident, and says when to train."""

from collections.abc import Sequence

from schemas import DeadLetter, DriftEvent, InputError, Label, Referral
from streams.registry import Registry
from streams.retraining.archive import Archive
from streams.retraining.job import Job, JobFile
from streams.retraining.rules import RetrainingRules
from streams.retraining.schedule import FIRST_ATTEMPT_CASES, postpone
from streams.topics import Record, Topics


class Retrainer:
    def __init__(self, registry: Registry, topics: Topics, rules: RetrainingRules) -> None:
        self._registry, self._rules = registry, rules
        self._archive, self._jobs = Archive(registry.home), JobFile(registry.home)
        self._kinds: dict[str, type[Referral | Label | DriftEvent]] = {
            topics.referrals: Referral,
            topics.labels: Label,
            topics.drift: DriftEvent,
        }
        self._has_news = True

    def close(self) -> None:
        self._archive.close()

    def consume(self, records: Sequence[Record], now: float) -> list[DeadLetter]:
        """Safe to repeat."""
        cases, dead_letters = [], []
        for record in records:
            try:
                message = self._kinds[record.topic].decode(record.value)
            except InputError as fault:
                dead_letters.append(record.dead_letter(fault))
                continue
            if isinstance(message, DriftEvent):
                self._open_job(message)
            else:
                cases.append((message, record))
        self._archive.store(cases, now)
        self._has_news = True
        return dead_letters

    def forget_old_cases(self, now: float) -> None:
        self._archive.forget(stored_before=now - self._rules.retention.total_seconds())

    def is_due(self) -> bool:
        """Whether to call `attempt` now."""
        with self._jobs.changing() as worklist:
            job = worklist.job
            if job is None or job.state == "finished":
                return False
            if self._has_news:
                job.cases, self._has_news = len(self._archive.cases_since(job.onset)), False
            if job.cases >= job.cases_needed:
                job.state = "training"
            return job.state == "training"

    def fail(self, why: str) -> None:
        with self._jobs.changing() as worklist:
            if worklist.job and worklist.job.state == "training":
                postpone(worklist.job, failure=why)

    def _open_job(self, event: DriftEvent) -> None:
        opens = event.scope == "incident" and event.level == "drift"
        if not (opens and event.incident_id and event.onset.received_at):
            return
        if event.model_version != self._registry.ledger().current:
            return
        with self._jobs.changing() as worklist:
            if event.incident_id not in worklist.incidents_seen:
                worklist.incidents_seen.append(event.incident_id)
                worklist.job = Job(
                    incident_id=event.incident_id,
                    onset=event.onset.received_at.timestamp(),
                    alarm_referral_id=event.referral_id,
                    cases_needed=FIRST_ATTEMPT_CASES,
                )
