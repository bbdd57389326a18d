"""The worker's heavy work, in a process of its own. An attempt's result goes to stdout."""

import math
import os
import sys
from contextlib import closing, redirect_stdout, suppress
from pathlib import Path

from filelock import FileLock

from classifier.serving.classifier import Classifier
from schemas import InputError
from streams.archive.archive import Archive
from streams.registry.registry import Registry
from streams.retraining.attempt import attempt
from streams.retraining.candidate_scores import CandidateScoreFiles, candidates_behind
from streams.retraining.gate import compare_with_live
from streams.retraining.rules import RetrainingRules
from streams.retraining.schedule import MAX_CASES
from streams.runtime.logs import start_logging

NICENESS = 10  # predictions come first, but a busy server must not starve training altogether


def main(home: str, rules_as_json: str, *logging_settings: str) -> None:
    start_logging(*logging_settings)
    os.nice(NICENESS)
    registry, rules = Registry(Path(home)), RetrainingRules.model_validate_json(rules_as_json)
    # A worker that was killed may have left its training process running.
    with FileLock(registry.home / "training.lock"), redirect_stdout(sys.stderr):
        if (job := attempt(registry, rules)) is None:  # scoring must not hold up a result
            score_candidates(registry, rules.threads)
            return
    with suppress(BrokenPipeError):  # the next worker learns it from the audit log
        os.write(sys.stdout.fileno(), job.model_dump_json().encode())


def score_candidates(registry: Registry, threads: int | None) -> None:
    """So that the records of those that await approval grow while people decide."""
    current, records = registry.audit_log().current, CandidateScoreFiles(registry.home)
    with closing(Archive(registry.home)) as archive:
        for version, since, labels in candidates_behind(registry, archive):
            origin = registry.audit_log().registration(version).origin
            learned_to = origin.last_received_at.timestamp() if origin else -math.inf
            labelled = archive.cases_labelled_since(since, MAX_CASES)
            cases = [each.case for each in labelled if each.received_at >= learned_to]  # no history
            record = records.read(version)
            record.labels = labels
            records.write(version, record)  # first, so that a crash is not repeated at once
            with suppress(InputError):  # a damaged model has no record, and `approve` says why
                live = Classifier.load(registry.folder(current), threads) if current else None
                candidate = Classifier.load(registry.folder(version), threads)
                record.evidence, _ = compare_with_live(candidate, live, cases)
            records.write(version, record)


if __name__ == "__main__":
    main(*sys.argv[1:])
