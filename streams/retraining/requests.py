"""Starts a job by hand."""

from streams.registry import Registry
from streams.retraining.job import Job, JobFile
from streams.retraining.schedule import FINE_TUNING_CASES

BEFORE_ANY_CASE = -1e10  # 1653


def request_job(registry: Registry, since: float | None, by: str, reason: str | None) -> None:
    """It replaces any job that is under way, and makes one candidate."""
    step = registry.note_request(by, reason)
    with JobFile(registry.home).changing() as worklist:
        onset = BEFORE_ANY_CASE if since is None else since
        worklist.job = Job(id=step, onset=onset, step="fine-tune", cases_needed=FINE_TUNING_CASES)
