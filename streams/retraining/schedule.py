"""When a job trains, on what, and when it stops."""

import math

from schemas.events import GateEvidence
from streams.retraining.job import Job

GATE_SHARE = 0.25
MIN_GATE_CASES = 30
MIN_AFFECTED_GATE_CASES = 4  # each that a pathway gets right is worth about two nats
MIN_RECALIBRATION_CASES = 30
MIN_FINE_TUNING_CASES = 90  # a quarter of them calibrate
FIRST_ATTEMPT_CASES = MIN_RECALIBRATION_CASES + MIN_GATE_CASES
FINE_TUNING_CASES = MIN_FINE_TUNING_CASES + MIN_GATE_CASES
GROWTH = 1.6
# More labels have stopped helping, or would make training take too long on a small server. On
# fewer than `CONCLUSIVE_CASES` the gate is too weak for a refusal to show the first.
MAX_REFUSALS_IN_A_ROW = 3
CONCLUSIVE_CASES = 2000
MAX_CASES = 6000
MAX_CRASHES_IN_A_ROW = 3
CASES_AFTER_A_FAILURE = 100


def record_attempt(job: Job, evidence: GateEvidence) -> None:
    passed = evidence.refusal is None
    job.refusals_in_a_row = 0 if passed else job.refusals_in_a_row + 1
    recalibrated = job.step == "recalibrate"
    postpone(job)
    no_help = job.refusals_in_a_row >= MAX_REFUSALS_IN_A_ROW and job.cases >= CONCLUSIVE_CASES
    if recalibrated and evidence.affected and 0 < job.refusals_in_a_row < MAX_REFUSALS_IN_A_ROW:
        job.step = "recalibrate"  # a few cases can mislead, and fine-tuning would need the same
        job.cases_needed = job.cases + max(MIN_GATE_CASES, evidence.cases // 2)
    elif recalibrated:  # it learned nothing from the gate's cases, so they can serve again
        job.cases_needed = FINE_TUNING_CASES
    elif no_help or job.cases >= MAX_CASES or job.incident_id is None:
        job.state = "finished"


def postpone(job: Job, failure: str | None = None) -> None:
    needed = job.cases + CASES_AFTER_A_FAILURE if failure else math.ceil(GROWTH * job.cases)
    job.cases_needed = max(FINE_TUNING_CASES, needed)
    job.state, job.failure = "failed" if failure else "waiting for labels", failure
    job.step, job.crashes_in_a_row = "fine-tune", 0
