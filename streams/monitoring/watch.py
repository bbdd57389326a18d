"""Runs the detectors over one model's outcomes, and turns what they find into events."""

import math
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np

from detectors import CDDM, HDDMA, RDDM, Status
from schemas import DriftEvent, Onset, Scale, time_at
from streams.monitoring.ids import stable_id
from streams.monitoring.outcomes import Outcomes
from streams.monitoring.rules import MonitorRules

# Enough to reach back to any onset: RDDM's longest warning is 1,400 outcomes.
RECENT_OUTCOMES = 1500


class Moment(NamedTuple):
    """The referral behind an outcome, and when it was judged."""

    referral_id: str
    judged_at: float


class Memory(msgspec.Struct):
    judged: int = 0
    incident_id: str | None = None
    statuses: dict[str, int] = {}
    detectors: dict[str, bytes] = {}
    recent: list[bytes] = []


class Watch:
    def __init__(
        self, version: str, scale: Scale, rules: MonitorRules, snapshot: bytes | None = None
    ) -> None:
        self._version, self._rules = version, rules
        self._detectors = [CDDM(), HDDMA(), RDDM()]
        self._memory = Memory()
        self._recent = Outcomes.none(len(scale.classes))
        if snapshot:
            self._memory = msgspec.msgpack.decode(snapshot, type=Memory)
            self._recent = Outcomes.restore(self._memory.recent, len(scale.classes))
            for detector in self._detectors:
                detector.restore(self._memory.detectors[detector.name])

    def snapshot(self) -> bytes:
        self._memory.detectors = {d.name: d.snapshot() for d in self._detectors}
        self._memory.recent = self._recent.snapshot()
        return msgspec.msgpack.encode(self._memory)

    def judge(self, outcomes: Outcomes, moment_of: Callable[[int], Moment]) -> list[DriftEvent]:
        """Return the signals and incidents that these outcomes raise, in order."""
        known = self._recent + outcomes
        signals = []
        for detector in self._detectors:
            statuses, spans = detector.scan(outcomes.probabilities, outcomes.labels)
            before = np.append(self._memory.statuses.get(detector.name, 0), statuses[:-1])
            self._memory.statuses[detector.name] = int(statuses[-1])
            # A run of warnings is one signal.
            news = (statuses == Status.DRIFT) | (
                (statuses == Status.WARNING) & (before != statuses)
            )
            for row in np.flatnonzero(news).tolist():
                end = len(self._recent) + row + 1
                since_onset = known[max(0, end - spans[row]) : end]
                position = self._memory.judged + row + 1
                signals.append(
                    self._signal(
                        detector.name, statuses[row], position, since_onset, moment_of(row)
                    )
                )
        self._memory.judged += len(outcomes)
        self._recent = known[-RECENT_OUTCOMES:]

        events = []
        for signal in sorted(signals, key=lambda signal: signal.position):
            events.append(signal)
            alarms = signal.level == "drift" and signal.detector in self._rules.alarm_detectors
            if alarms and self._memory.incident_id is None:
                events.append(self._open_incident(signal))
        return events

    def _signal(
        self, detector: str, status: int, position: int, since_onset: Outcomes, moment: Moment
    ) -> DriftEvent:
        began = float(since_onset.received_at[0])
        onset = Onset(
            position=position - len(since_onset) + 1,
            received_at=None if math.isnan(began) else time_at(began),
        )
        when = f"outcome {onset.position:,}"
        if onset.received_at:
            when = f"{onset.received_at.day} {onset.received_at:%B %Y}"
        expected = 1 - since_onset.probabilities.max(axis=1).mean()
        return DriftEvent(
            event_id=stable_id(self._version, detector, status, moment.referral_id),
            raised_at=time_at(moment.judged_at),
            scope="signal",
            level="drift" if status == Status.DRIFT else "warning",
            kind="real",
            detector=detector,
            model_version=self._version,
            referral_id=moment.referral_id,
            position=position,
            onset=onset,
            summary=f"Since {when}, clinicians disagreed with {since_onset.wrong.mean():.0%} of "
            f"{len(since_onset):,} predictions; the model expected {expected:.0%}.",
        )

    def _open_incident(self, signal: DriftEvent) -> DriftEvent:
        incident_id = self._memory.incident_id = stable_id(signal.event_id, "incident")
        event_id = stable_id(incident_id, "drift")
        return signal.model_copy(
            update={"scope": "incident", "incident_id": incident_id, "event_id": event_id}
        )
