"""One try at the current job: fine-tune the live model, and put the result through the gate."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from classifier.cases import Progress
from classifier.recipe import Recipe
from classifier.serving import Classifier
from classifier.training import train
from schemas import InputError, Scale
from schemas.scale import fold
from streams.registry import Registry
from streams.retraining.archive import Archive, ArchivedCase
from streams.retraining.gate import judge_candidate, usual_under_triage
from streams.retraining.job import Job, JobFile
from streams.retraining.rules import RetrainingRules
from streams.retraining.schedule import (
    GATE_SHARE,
    MAX_CASES,
    MIN_GATE_CASES,
    postpone,
    record_attempt,
)

# Fewer than this are typing slips, or a note in the label field, and must not become a class.
MIN_CASES_OF_NEW_CLASS = 10
BASELINE_CASES = 500


def attempt(
    registry: Registry, rules: RetrainingRules, progress: Progress | None = None
) -> str | None:
    """Return the version of the model that was registered, if it came to that."""
    jobs = JobFile(registry.home)
    job = jobs.read().job
    if job is None or job.state != "training":
        return None
    version = None
    try:
        version = _train_and_judge(job, registry, rules, progress)
    except InputError as fault:
        postpone(job, failure=str(fault))
    with jobs.changing() as worklist:
        if worklist.job and worklist.job.incident_id == job.incident_id:  # else a newer took over
            worklist.job = job
    return version


def _train_and_judge(
    job: Job, registry: Registry, rules: RetrainingRules, progress: Progress | None
) -> str | None:
    if (parent := registry.ledger().current) is None:
        raise InputError("there is no model to fine-tune")
    live = Classifier.load(registry.folder(parent), rules.threads)
    scale = live.manifest.scale
    with closing(Archive(registry.home)) as archive:
        cases = archive.cases_since(job.onset)
        if job.usual_under_triage is None:  # later, the live model may be one of this job's own
            earlier = archive.cases_before(job.onset, BASELINE_CASES)
            job.usual_under_triage = usual_under_triage(live, [a.case for a in earlier])
    job.cases, cases = len(cases), _learnable(cases[-MAX_CASES:], scale)

    alarm = [n for n, case in enumerate(cases, 1) if case.referral_id == job.alarm_referral_id]
    gate_start = max([round(len(cases) * (1 - GATE_SHARE)), *alarm])
    if (missing := MIN_GATE_CASES - len(cases[gate_start:])) > 0:
        job.state, job.cases_needed = "waiting for labels", job.cases + missing
        return None

    # The site's order is needed only to place a new class, and may be about another model.
    fits = set(map(fold, scale.classes)) <= set(map(fold, rules.urgency))
    recipe = Recipe(
        parent=registry.folder(parent),
        urgency=rules.urgency if fits else None,
        threads=rules.threads,
        hold_out=None,
    )
    with TemporaryDirectory(prefix=".candidate-", dir=registry.home) as scratch:
        folder = Path(scratch) / "model"
        train([archived.case for archived in cases[:gate_start]], folder, recipe, progress)
        candidate = Classifier.load(folder, rules.threads)
        known = candidate.manifest.scale.index_of
        unseen = [a.case for a in cases[gate_start:] if known(a.case.label) is not None]
        evidence = judge_candidate(candidate, live, unseen, job.usual_under_triage)
        version = registry.propose(folder, job.incident_id, evidence, rules.auto_promote)
    record_attempt(job, passed=evidence.refusal is None)
    return version


def _learnable(cases: Sequence[ArchivedCase], scale: Scale) -> list[ArchivedCase]:
    uses = Counter(fold(archived.case.label) for archived in cases)
    return [
        archived
        for archived in cases
        if scale.index_of(archived.case.label) is not None
        or uses[fold(archived.case.label)] >= MIN_CASES_OF_NEW_CLASS
    ]
