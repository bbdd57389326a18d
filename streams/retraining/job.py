"""The one retraining job, kept in a file so that it survives a restart and `status` can read it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from streams.home.files import Stored, lock_at


class Job(BaseModel):
    id: str
    incident_id: str | None = None  # None for a job that was started by hand
    onset: float
    alarm_digest: int | None = None  # the tie-break of the referral that raised the alarm
    cases_to_alarm: int = 0  # for when that referral is not among the cases
    state: Literal["waiting for labels", "training", "failed", "finished"] = "waiting for labels"
    step: Literal["recalibrate", "fine-tune"] = "recalibrate"
    cases: int = 0
    cases_needed: int
    settled_before: float | None = None  # the first referral whose label is still awaited
    refusals_in_a_row: int = 0
    crashes_in_a_row: int = 0
    usual_under_triage: float | None = None
    failure: str | None = None


class JobState(Stored):
    job: Job | None = None
    # However often an event is delivered, it is acted on once.
    events_seen: list[str] = []
    steps_before_training: int | None = None  # in the audit log, when the job last began to train

    def is_training(self, job: Job) -> bool:
        return self.job is not None and (self.job.id, self.job.state) == (job.id, "training")


class JobFile:
    def __init__(self, home: Path) -> None:
        self._path = home / "retraining.json"

    def read(self) -> JobState:
        return JobState.read(self._path)

    @contextmanager
    def held(self) -> Iterator[JobState]:
        """Nobody changes the job until the block ends."""
        with lock_at(self._path.with_suffix(".lock")):
            yield self.read()

    @contextmanager
    def changing(self) -> Iterator[JobState]:
        """For `Retrainer` alone."""
        with self.held() as before:
            job_state = before.model_copy(deep=True)
            yield job_state
            if job_state != before:
                job_state.write(self._path)
