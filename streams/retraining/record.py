"""A waiting candidate's record on the cases that were labelled after it was registered."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from schemas.events import GateEvidence
from streams.durable import replace_file

# It is scored again when its labels have grown by this much, and by a few at least.
GROWTH = 1.1
MIN_NEW_LABELS = 10


class CandidateRecord(BaseModel):
    format: Literal[1] = 1
    labels: int = 0  # that had come when it was last scored
    evidence: GateEvidence | None = None

    def is_behind(self, labels: int) -> bool:
        return labels >= max(GROWTH * self.labels, self.labels + MIN_NEW_LABELS)


class Records:
    def __init__(self, home: Path) -> None:
        self._folder = home / "records"

    def read(self, version: str) -> CandidateRecord:
        path = self._folder / f"{version}.json"
        if not path.exists():
            return CandidateRecord()
        return CandidateRecord.model_validate_json(path.read_bytes())

    def write(self, version: str, record: CandidateRecord) -> None:
        self._folder.mkdir(exist_ok=True)
        replace_file(self._folder / f"{version}.json", record.model_dump_json(indent=2))
