"""Files cases in the archive, opens a job on an incident, and says when there is work to do."""

from collections.abc import Mapping, Sequence

from schemas import DeadLetter, DriftEvent, Erasure, InputError, Label
from streams.archive.archive import Archive
from streams.archive.archive_file import known_damage
from streams.archive.leftovers import DAMAGED_COPY_KEPT, expire_damaged_copy
from streams.intake.history import RecordSource
from streams.intake.revisions import RevisionReader
from streams.kafka.topics import Partition, Record, Topics
from streams.monitoring.join.label_wait import LabelDelays
from streams.ordering import tie_break
from streams.registry.author import Author
from streams.registry.registry import Registry
from streams.retraining import schedule
from streams.retraining.candidate_scores import candidates_behind
from streams.retraining.job import Job, JobFile, JobState
from streams.retraining.rules import RetrainingRules
from streams.times import DAY

MAX_ASSUMED_SHARE = 0.1
BEFORE_ANY_CASE = -1e10  # 1653


class Retrainer:
    """The one writer of the job."""

    def __init__(
        self,
        registry: Registry,
        topics: Topics,
        rules: RetrainingRules,
        source: RecordSource | None = None,
    ) -> None:
        self._registry, self._rules = registry, rules
        self._reader = RevisionReader(rules.mapping, source)
        self._archive, self._jobs = Archive(registry.home), JobFile(registry.home)
        self._topics, self._forgot_at, self._checked_at = topics, 0.0, 0.0

    def close(self) -> None:
        self._archive.close()

    def consume(self, records: Sequence[Record], now: float | None) -> list[DeadLetter]:
        """Safe to repeat. With no `now`, they were first read at about their own time."""
        referrals = self._topics.referrals
        # Inference passes any label in these on to the labels topic.
        read = self._reader.read([record for record in records if record.topic == referrals])
        labels, erased, dead_letters, kinds = [], [], read.dead_letters, self._topics.kinds
        for record in (record for record in records if record.topic != referrals):
            try:
                message = kinds[record.topic].decode(record.value)
            except InputError as fault:
                dead_letters.append(record.dead_letter(fault))
                continue
            match message:
                case DriftEvent():
                    self._follow(message)
                case Erasure():
                    erased.append(message.referral_id)
                case Label():
                    labels.append((message, record))
        if erased:
            self._archive.erase(erased)
        read_to = {Partition(r.topic, r.partition): r.offset + 1 for r in records}
        self._archive.store(read.revisions, labels, now, read_to)
        return dead_letters

    def missed(self, committed: Mapping[Partition, int]) -> dict[Partition, int]:
        """Where to read again from, if the archive is older than the worker's offsets."""
        archived = {p: offset for p, offset in committed.items() if p.topic != self._topics.drift}
        return self._archive.missed(archived, self._topics.prefix)

    def check_archive(self, now: float) -> None:
        """Daily, so that damage to an old page is found before its cases are needed."""
        if now - self._checked_at >= DAY or known_damage(self._registry.home):
            self._archive.check()
            self._checked_at = now
        self._archive.require_unchanged()

    def forget_old_cases(self, now: float) -> None:
        """It rewrites the archive, so it is done only now and then."""
        retention = self._rules.retention.total_seconds()
        if now - self._forgot_at >= min(DAY, retention / 100):
            self._archive.forget(stored_before=now - retention)
            expire_damaged_copy(self._registry.home, now - min(retention, DAMAGED_COPY_KEPT))
            self._forgot_at = now

    def is_due(self, now: float) -> bool:
        """Whether to call `attempt` now."""
        with self._jobs.changing() as job_state:
            job = job_state.job
            if job is None or job.state in ("finished", "training"):
                return job is not None and job.state == "training"
            # Overrides come later than confirmations, so the newest labels alone would mislead.
            job.settled_before = self._archive.first_awaited(job.onset, now - self._label_wait())
            job.cases = self._archive.count_cases(job.onset, job.settled_before)
            if job.cases >= job.cases_needed:
                job.state = "training"
                job_state.steps_before_training = len(self._registry.audit_log().steps)
            return job.state == "training"

    def has_candidate_to_score(self) -> bool:
        return any(candidates_behind(self._registry, self._archive))

    @staticmethod
    def request_job(registry: Registry, since: float | None, author: Author) -> None:
        """Hurry an incident's job on, or else start one that makes a single candidate."""
        step, needed = registry.note_request(author).event_id, schedule.FINE_TUNING_CASES
        with JobFile(registry.home).changing() as job_state:
            job = job_state.job
            if job and job.incident_id and job.state != "finished" and since is None:
                job.cases_needed = min(job.cases_needed, needed)
            else:
                onset = BEFORE_ANY_CASE if since is None else since
                job_state.job = Job(id=step, onset=onset, step="fine-tune", cases_needed=needed)

    def note_attempt(self, job: Job | None) -> None:
        """Keep what `attempt` returned, unless the job ended or was replaced meanwhile."""
        with self._jobs.changing() as job_state:
            if job and job_state.is_training(job):
                job_state.job = job

    def note_crash(self, why: str) -> None:
        """An attempt that was killed starts again, unless that keeps happening."""
        with self._jobs.changing() as job_state:
            if (job := job_state.job) and job.state == "training":
                job.crashes_in_a_row += 1
                if job.crashes_in_a_row >= schedule.MAX_CRASHES_IN_A_ROW:
                    schedule.postpone(job, failure=why)

    def _label_wait(self) -> float:
        delays = LabelDelays()
        delays.note_labels(*self._archive.latest_label_times())
        return delays.usual_wait(self._rules.label_wait)

    def _follow(self, event: DriftEvent) -> None:
        about_labels = event.scope == "incident" and event.kind in ("real", "miscalibrated")
        # A job outlives a promotion, and finds out for itself whom a change touches.
        if event.taken_over_by or event.level == "warning":
            return
        figures = event.figures if event.level != "resolved" else None
        if figures and figures.assumed_agreed > MAX_ASSUMED_SHARE * figures.outcomes:
            return  # the archive has the overrides alone, which would teach a model to be wrong
        if about_labels and event.model_version == self._registry.audit_log().current:
            with self._jobs.changing() as job_state:
                _steer_job(event, job_state)
            if event.level == "resolved" and event.incident_id:
                self._registry.withdraw_candidates(event.incident_id)


def _steer_job(event: DriftEvent, job_state: JobState) -> None:
    job, began = job_state.job, event.onset.received_at
    # A rollback repeats an incident's opening under a new event id.
    key = event.incident_id if event.level == "drift" else event.event_id
    if key is None or began is None or key in job_state.events_seen:
        return
    job_state.events_seen.append(key)
    if event.level == "resolved":
        if job and job.incident_id == event.incident_id:
            job.state = "finished"
    elif job and job.state != "finished" and job.incident_id and event.kind == "miscalibrated":
        job.refusals_in_a_row = 0  # an early candidate was rough; the job keeps its onset
    else:
        job_state.job = Job(
            id=key,
            incident_id=event.incident_id,
            onset=began.timestamp(),
            alarm_digest=tie_break(event.referral_id or ""),
            cases_to_alarm=event.position - event.onset.position + 1,
            cases_needed=schedule.FIRST_ATTEMPT_CASES,
        )
