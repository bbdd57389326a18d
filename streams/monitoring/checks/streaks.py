"""Faults of a sender that matter only when they keep coming."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from streams.monitoring.checks.warnings import CheckResult
from streams.times import DAY, HOUR

# Each faulty message adds 1 to a score, and each sound one takes a little off.
TO_WARN, CEILING = 10, 20
OVER_AFTER_MESSAGES, OVER_AFTER = 100, 2 * DAY  # with no fault


class Fault(NamedTuple):
    summary: str
    share: float  # of messages, above which the score climbs


FAULTS = {
    # The few that are rejected may be just those that have changed.
    "rejected_predictions": Fault(
        "Predictions cannot be read, so a change would go unseen: {}.", 0.05
    ),
    "rejected_labels": Fault("Labels cannot be read, so a change would go unseen: {}.", 0.05),
    "reused_ids": Fault(
        "Many labels are for referrals that already had another. If ids are being used again for "
        "other patients, those are not being checked.",
        0.2,
    ),
    "future_times": Fault(
        "Many referrals have a received_at in the future. A clock is wrong.", 0.2
    ),
}


class Streak(msgspec.Struct, array_like=True):
    last: float = 0.0
    score: float = 0.0
    cause: str = ""
    sound_since: int = 0


class Streaks(msgspec.Struct):
    by_name: dict[str, Streak] = {}
    read_to: dict[str, float] = {}

    def note(self, name: str, is_faulty: bool, at: float, cause: object = "") -> None:
        """`at` is the message's record time, and `cause` quotes nothing from it."""
        if not is_faulty and name not in self.by_name:
            return
        read_to = self.read_to[name] = max(at, self.read_to.get(name, at))
        streak = self.by_name.get(name)
        if at < read_to - HOUR:  # in a backlog, the partition that is furthest ahead speaks for all
            return
        if is_faulty:
            self.by_name[name] = Streak(
                at, min(1 + (streak.score if streak else 0), CEILING), str(cause)
            )
        elif streak:
            streak.score -= FAULTS[name].share / (1 - FAULTS[name].share)
            streak.sound_since += 1
            is_over = streak.sound_since >= OVER_AFTER_MESSAGES or at > streak.last + OVER_AFTER
            if streak.score <= 0 or is_over:
                del self.by_name[name]

    def read(self) -> Iterator[CheckResult]:
        for name, fault in FAULTS.items():
            if (streak := self.by_name.get(name)) is None:
                yield CheckResult(name, None)
            elif streak.score >= TO_WARN:
                yield CheckResult(name, fault.summary.format(streak.cause))
