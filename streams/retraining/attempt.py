"""One try at the current job: make a candidate, and put it through the gate."""

import logging
import math
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from classifier.calibration.pathway import Pathway, pathway_numbers
from classifier.calibration.recalibration import recalibrate
from classifier.cases import Case, Progress
from classifier.serving.classifier import Classifier
from classifier.training.config import TrainingConfig
from classifier.training.leakage import digests_of, seen_by
from schemas import InputError, Scale, time_at
from schemas.events import Origin
from schemas.scale import fold
from streams.archive.archive import Archive
from streams.archive.cases import ArchivedCase
from streams.registry.registry import Registry
from streams.retraining import schedule
from streams.retraining.gate import compare_with_live, refusal, usual_under_triage
from streams.retraining.job import Job, JobFile
from streams.retraining.pathways import find_pathways
from streams.retraining.rules import RetrainingRules

# Fewer than this are typing slips, or a note in the label field, and must not become a class.
MIN_CASES_OF_NEW_CLASS = 10
BASELINE_CASES = 500

log = logging.getLogger("streams.retraining")


def attempt(
    registry: Registry, rules: RetrainingRules, progress: Progress | None = None
) -> Job | None:
    """Return the job as it now stands, for `Retrainer.note_attempt`. None if none is training."""
    job_state = JobFile(registry.home).read()
    job, folder = job_state.job, registry.home / ".candidate"
    if job is None or job.state != "training":
        return None
    try:
        _Attempt(job, registry, rules, job_state.steps_before_training).run(
            folder / "model", progress
        )
    except InputError as fault:
        schedule.postpone(job, failure=str(fault))
    finally:
        shutil.rmtree(folder, ignore_errors=True)  # with whatever a killed attempt left there
    return job


class _Attempt:
    def __init__(
        self, job: Job, registry: Registry, rules: RetrainingRules, steps_before: int | None
    ) -> None:
        self._job, self._registry, self._rules = job, registry, rules
        audit_log = registry.audit_log()
        # An earlier try may have proposed its candidate to a worker that died before noting it.
        since = [] if steps_before is None else audit_log.steps[steps_before:]
        self._proposed = next((step.evidence for step in since if step.action == "trained"), None)
        version = self._proposed.compared_with if self._proposed else audit_log.current
        origin = audit_log.registration(version).origin if version else None
        self._live_learned_until = origin.last_received_at.timestamp() if origin else -math.inf
        self._parent = registry.folder(version) if version else None
        self._live = Classifier.load(self._parent, rules.threads) if self._parent else None

    def run(self, folder: Path, progress: Progress | None) -> None:
        job = self._job
        cases = self._cases()
        if self._proposed:
            schedule.record_attempt(job, self._proposed)
            return
        learned, unseen, pathways = self._plan(cases)
        least = schedule.MIN_FINE_TUNING_CASES
        if job.step == "recalibrate":
            least = 0 if pathways else schedule.MIN_RECALIBRATION_CASES
        missing = max(schedule.MIN_GATE_CASES - len(unseen), least - len(learned))
        if pathways and job.step == "recalibrate":
            missing = max(missing, _cases_until_enough_are_affected(pathways, learned, unseen))
        if missing > 0:
            job.state, job.cases_needed = "waiting for labels", job.cases + missing
            return

        self._make([archived.case for archived in learned], pathways, folder, progress)
        evidence, comparison = compare_with_live(
            Classifier.load(folder, self._rules.threads), self._live, unseen
        )
        why_not = refusal(comparison, job.usual_under_triage or 0.0, job.refusals_in_a_row)
        origin = Origin(
            step=job.step,
            cases=len(learned),
            first_received_at=time_at(learned[0].received_at),
            last_received_at=time_at(learned[-1].received_at),
        )
        evidence = evidence.model_copy(update={"refusal": why_not})
        with JobFile(self._registry.home).held() as job_state:
            if not job_state.is_training(job):  # the change was undone, or another has come
                return
            promote = self._rules.auto_promote
            version = self._registry.propose(folder, job.incident_id, origin, evidence, promote)
        schedule.record_attempt(job, evidence)
        log.info("trained %s; see `triagewatch models show %s`", version, version)

    def _cases(self) -> list[ArchivedCase]:
        """Only those since the onset. The live model's weights carry what came before."""
        job, live = self._job, self._live
        with closing(Archive(self._registry.home)) as archive:
            cases = archive.cases_since(job.onset, job.settled_before, schedule.MAX_CASES)
            if live and job.usual_under_triage is None:  # later, it may be one of this job's own
                earlier = archive.cases_before(job.onset, BASELINE_CASES)
                job.usual_under_triage = usual_under_triage(live, [a.case for a in earlier])
        return _learnable(cases, live.manifest.scale if live else None)

    def _plan(
        self, cases: list[ArchivedCase]
    ) -> tuple[list[ArchivedCase], list[Case], list[Pathway]]:
        """The cases to learn from, those for the gate, and the pathways that the first show."""
        # A first try at a pathway needs every affected case since the alarm for its gate. Those
        # may show that the change is everyone's after all, and have no other say.
        if self._job.step == "recalibrate" and self._pathways_among(cases):
            learned, unseen = self._divide(cases, share=1.0)
            if pathways := self._pathways_among(learned):
                return learned, unseen, pathways
        learned, unseen = self._divide(cases, schedule.GATE_SHARE)
        return learned, unseen, self._pathways_among(learned)

    def _pathways_among(self, cases: Sequence[ArchivedCase]) -> list[Pathway]:
        if self._live is None or self._job.incident_id is None:
            return []
        return find_pathways(self._live, [each.case for each in cases], self._rules.subgroups)

    def _divide(
        self, cases: list[ArchivedCase], share: float
    ) -> tuple[list[ArchivedCase], list[Case]]:
        """The newest go to the gate, but none from before the alarm, which chose them as bad."""
        gate = max(schedule.MIN_GATE_CASES, round(share * len(cases)))
        alarm = [n for n, case in enumerate(cases, 1) if case.place[1] == self._job.alarm_digest]
        start = max(len(cases) - gate, *alarm, self._job.cases_to_alarm)
        unseen = [
            each.case for each in cases[start:] if each.received_at >= self._live_learned_until
        ]
        if self._parent and self._job.incident_id is None:  # a model from a file may know them
            seen = np.isin(digests_of(unseen), seen_by(self._parent))
            unseen = [case for case, was_seen in zip(unseen, seen, strict=True) if not was_seen]
        return cases[:start], unseen

    def _make(
        self,
        cases: Sequence[Case],
        pathways: Sequence[Pathway],
        folder: Path,
        progress: Progress | None,
    ) -> None:
        rules = self._rules
        if self._parent and self._job.step == "recalibrate":
            recalibrate(cases, self._parent, folder, rules.threads, pathways)
            return
        from classifier.training.train import train  # recalibrating needs no torch

        # The site's order is needed only to place a new class, and may be about another model.
        classes = self._live.manifest.scale.classes if self._live else ()
        fits = set(map(fold, classes)) <= set(map(fold, rules.urgency))
        config = TrainingConfig(
            encoder=rules.encoder,
            parent=self._parent,
            urgency=rules.urgency if fits else None,
            hold_out=None,
            new_pathways=tuple(pathways),
            threads=rules.threads,
        )
        train(cases, folder, config, progress)


def _cases_until_enough_are_affected(
    pathways: Sequence[Pathway], learned: Sequence[ArchivedCase], unseen: Sequence[Case]
) -> int:
    notes = [each.case.note for each in learned] + [case.note for case in unseen]
    affected = pathway_numbers(pathways, notes) >= 0
    missing = schedule.MIN_AFFECTED_GATE_CASES - int(affected[len(learned) :].sum())
    return math.ceil(missing / float(affected.mean()))


def _learnable(cases: Sequence[ArchivedCase], scale: Scale | None) -> list[ArchivedCase]:
    uses = Counter(fold(archived.case.label) for archived in cases)
    return [
        archived
        for archived in cases
        if (scale and scale.index_of(archived.case.label) is not None)
        or uses[fold(archived.case.label)] >= MIN_CASES_OF_NEW_CLASS
    ]
