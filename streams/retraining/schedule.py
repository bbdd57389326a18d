"""When a job trains, and when it stops."""

from streams.retraining.job import Job

# A quarter goes to the gate, and a fifth of the rest to calibration: 120, 30 and 50.
FIRST_ATTEMPT_CASES = 200
GATE_SHARE = 0.25
MIN_GATE_CASES = 50
# Growth this fast keeps each attempt's gate cases clear of all that the last one learned from.
GROWTH = 2
# More labels have stopped helping, or would make training take too long on a small server.
MAX_REFUSALS_IN_A_ROW = 3
MAX_CASES = 6000


def record_attempt(job: Job, passed: bool) -> None:
    job.refusals_in_a_row = 0 if passed else job.refusals_in_a_row + 1
    postpone(job)
    if job.refusals_in_a_row >= MAX_REFUSALS_IN_A_ROW or job.cases >= MAX_CASES:
        job.state = "finished"


def postpone(job: Job, failure: str | None = None) -> None:
    job.cases_needed = max(FIRST_ATTEMPT_CASES, GROWTH * job.cases)
    job.state, job.failure = "failed" if failure else "waiting for labels", failure
