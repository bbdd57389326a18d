"""Scores a model that is not live beside the one that is, on the archive's recent cases."""

import math
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from classifier.serving.classifier import Classifier
from classifier.training.leakage import digests_of, seen_by
from schemas import InputError
from schemas.events import GateEvidence
from streams.archive.archive import Archive
from streams.archive.cases import ArchivedCase
from streams.registry.audit_log import AuditLog
from streams.registry.registry import Registry
from streams.retraining.candidate_scores import CandidateScoreFiles, candidates_behind
from streams.retraining.gate import compare_with_live, refusal, usual_under_triage
from streams.retraining.schedule import MAX_CASES, MIN_GATE_CASES

RECENT_CASES = 500  # enough to tell five points of accuracy, and a person is waiting


def score_new_model(folder: Path, registry: Registry, threads: int | None) -> GateEvidence | None:
    """For one that a person adds. None if there are no cases that it can be judged on."""
    with closing(Archive(registry.home)) as archive:
        recent = archive.cases_since(-math.inf, latest=RECENT_CASES)
    evidence = _score(folder, None, recent, registry, threads) if recent else None
    return evidence if evidence and evidence.cases else None


def score_candidates(registry: Registry, threads: int | None) -> None:
    """So that the records of those that await approval grow while people decide."""
    records = CandidateScoreFiles(registry.home)
    with closing(Archive(registry.home)) as archive:
        for version, since, labels in candidates_behind(registry, archive):
            labelled, record = archive.cases_labelled_since(since, MAX_CASES), records.read(version)
            record.labels, record.beside = labels, registry.audit_log().current
            records.write(version, record)  # first, so that a crash is not repeated at once
            with suppress(InputError):  # a damaged model has no record, and `approve` says why
                folder = registry.folder(version)
                record.evidence = _score(folder, version, labelled, registry, threads)
            records.write(version, record)


def _score(
    folder: Path,
    version: str | None,
    labelled: Sequence[ArchivedCase],
    registry: Registry,
    threads: int | None,
) -> GateEvidence:
    """On those of the cases that neither has learned from, with the gate's verdict."""
    audit_log, candidate = registry.audit_log(), Classifier.load(folder, threads)
    current = audit_log.current
    live = Classifier.load(registry.folder(current), threads) if current else None
    learned_to = max(_learned_to(audit_log, each) for each in (version, current))
    cases = [each.case for each in labelled if each.received_at >= learned_to]
    if not (version and audit_log.registration(version).origin):  # a file may have held them
        folders = [folder, registry.folder(current)] if current else [folder]
        seen = np.isin(digests_of(cases), np.concatenate(list(map(seen_by, folders))))
        cases = [case for case, was_seen in zip(cases, seen, strict=True) if not was_seen]
    evidence, trials = compare_with_live(candidate, live, cases)
    if evidence.cases < MIN_GATE_CASES:
        return evidence
    usual = usual_under_triage(live, ()) if live else 0.0
    return evidence.model_copy(update={"refusal": refusal(trials, usual, earlier_tries=0)})


def _learned_to(audit_log: AuditLog, version: str | None) -> float:
    origin = audit_log.registration(version).origin if version else None
    return origin.last_received_at.timestamp() if origin else -math.inf
