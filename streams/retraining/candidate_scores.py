"""A waiting candidate's record on the cases that were labelled after it was registered."""

from collections.abc import Iterator
from pathlib import Path

from schemas.events import GateEvidence
from streams.archive.archive import Archive
from streams.home.files import Stored
from streams.registry.registry import Registry

# It is scored again when its labels have grown by this much, and by a few at least.
RESCORE_GROWTH = 1.1
MIN_NEW_LABELS = 10


class CandidateScore(Stored):
    labels: int = 0  # that had come when it was last scored
    beside: str | None = None  # the model that was live then
    evidence: GateEvidence | None = None

    def is_behind(self, labels: int, current: str | None) -> bool:
        if self.labels and self.beside != current:
            return True
        return labels >= max(RESCORE_GROWTH * self.labels, self.labels + MIN_NEW_LABELS)


class CandidateScoreFiles:
    def __init__(self, home: Path) -> None:
        self._folder = home / "records"

    def read(self, version: str) -> CandidateScore:
        return CandidateScore.read(self._folder / f"{version}.json")

    def write(self, version: str, record: CandidateScore) -> None:
        self._folder.mkdir(exist_ok=True)
        record.write(self._folder / f"{version}.json")


def candidates_behind(registry: Registry, archive: Archive) -> Iterator[tuple[str, float, int]]:
    """Those to be scored again: each with when it was registered, and the labels since."""
    audit_log, records = registry.audit_log(), CandidateScoreFiles(registry.home)
    for version in audit_log.having("candidate"):
        since = audit_log.registration(version).at.timestamp()
        labels = archive.labels_stored_since(since)
        if records.read(version).is_behind(labels, audit_log.current):
            yield version, since, labels
