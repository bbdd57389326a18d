"""Scores the candidates that await approval, so that their record grows while people decide."""

from contextlib import closing, suppress

from classifier.serving import Classifier
from schemas import InputError
from streams.registry import Registry
from streams.retraining.archive import Archive
from streams.retraining.gate import compare
from streams.retraining.record import Records
from streams.retraining.schedule import MAX_CASES


def score_candidates(registry: Registry, threads: int | None) -> None:
    ledger, records = registry.ledger(), Records(registry.home)
    for version in ledger.having("candidate"):
        since = ledger.registration(version).at.timestamp()
        with closing(Archive(registry.home)) as archive:
            record, labels = records.read(version), archive.labels_stored_since(since)
            if not record.is_behind(labels):
                continue
            cases = [a.case for a in archive.cases_labelled_since(since, MAX_CASES)]
        record.labels = labels
        records.write(version, record)  # first, so that a crash is not repeated at once
        with suppress(InputError):  # a damaged model has no record, and `approve` says why
            live = (
                Classifier.load(registry.folder(ledger.current), threads)
                if ledger.current
                else None
            )
            record.evidence = compare(
                Classifier.load(registry.folder(version), threads), live, cases
            )[0]
        records.write(version, record)
