"""Starts a job by hand."""

from streams.registry.registry import Registry
from streams.retraining.job import Job, JobFile
from streams.retraining.schedule import FINE_TUNING_CASES

BEFORE_ANY_CASE = -1e10  # 1653


def request_job(registry: Registry, since: float | None, by: str, reason: str | None) -> None:
    """Hurry an incident's job on, or else start one that makes a single candidate."""
    step = registry.note_request(by, reason)
    with JobFile(registry.home).changing() as job_state:
        job = job_state.job
        if job and job.incident_id and job.state != "finished" and since is None:
            job.cases_needed = min(job.cases_needed, FINE_TUNING_CASES)
            return
        onset = BEFORE_ANY_CASE if since is None else since
        job_state.job = Job(id=step, onset=onset, step="fine-tune", cases_needed=FINE_TUNING_CASES)
