"""A made-up incident, for checking that alerts reach a person."""

import time
import uuid
from typing import Literal

from schemas import DriftEvent, Onset, time_at

_SUMMARIES = {
    "drift": "TEST: this is a test of Triagewatch's alerts. Nothing is wrong with the model.",
    "resolved": "TEST: the test of Triagewatch's alerts is over.",
}


class SampleIncident:
    def __init__(self) -> None:
        self.incident_id = f"test-{uuid.uuid4().hex[:12]}"

    def event(self, level: Literal["drift", "resolved"]) -> DriftEvent:
        """It names no real model, so retraining ignores it."""
        return DriftEvent(
            event_id=f"{self.incident_id}-{level}",
            incident_id=self.incident_id,
            raised_at=time_at(time.time()),
            scope="incident",
            level=level,
            kind="real",
            detector="test",
            model_version="test",
            position=0,
            onset=Onset(position=0),
            summary=_SUMMARIES[level],
            test=True,
        )
