"""Scores the candidates that await approval, so that their record grows while people decide."""

from contextlib import closing, suppress

from classifier.serving.classifier import Classifier
from schemas import InputError
from streams.registry.registry import Registry
from streams.retraining.archive import Archive
from streams.retraining.candidate_scores import CandidateScoreFiles, candidates_behind
from streams.retraining.gate import compare_with_live
from streams.retraining.schedule import MAX_CASES


def score_candidates(registry: Registry, threads: int | None) -> None:
    current, records = registry.audit_log().current, CandidateScoreFiles(registry.home)
    with closing(Archive(registry.home)) as archive:
        for version, since, labels in candidates_behind(registry, archive):
            cases = [each.case for each in archive.cases_labelled_since(since, MAX_CASES)]
            record = records.read(version)
            record.labels = labels
            records.write(version, record)  # first, so that a crash is not repeated at once
            with suppress(InputError):  # a damaged model has no record, and `approve` says why
                live = Classifier.load(registry.folder(current), threads) if current else None
                candidate = Classifier.load(registry.folder(version), threads)
                record.evidence, *_ = compare_with_live(candidate, live, cases)
            records.write(version, record)
