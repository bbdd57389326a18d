"""Faults of a sender that matter only when they keep coming."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from streams.monitoring.checks.warnings import CheckResult
from streams.times import DAY, HOUR

# Each faulty message adds 1 and each sound one takes a quarter off, so a fifth are enough.
FORGIVEN, TO_WARN, CEILING = 0.25, 10, 20


class Fault(NamedTuple):
    summary: str
    lasting: float = 0.0  # for how long it must go on


FAULTS = {
    "rejected_predictions": Fault("Predictions cannot be read, so a change would go unseen: {}."),
    "rejected_labels": Fault("Labels cannot be read, so a change would go unseen: {}."),
    "reused_ids": Fault(
        "Many labels are for referrals that already had another. If ids are being used again for "
        "other patients, those are not being checked."
    ),
    "future_times": Fault("Many referrals have a received_at in the future. A clock is wrong."),
    # One load of history is no fault.
    "old_times": Fault(
        "For days, many referrals have had a received_at over a week old, so they are taken for "
        "history and not checked.",
        lasting=2 * DAY,
    ),
}


class Streak(msgspec.Struct, array_like=True):
    began: float
    last: float = 0.0
    score: float = 0.0
    cause: str = ""


class Streaks(msgspec.Struct):
    by_name: dict[str, Streak] = {}
    read_to: dict[str, float] = {}

    def note(self, name: str, is_faulty: bool, at: float, cause: str = "") -> None:
        """`at` is the message's record time, and `cause` quotes nothing from it."""
        read_to = self.read_to[name] = max(at, self.read_to.get(name, at))
        streak = self.by_name.get(name)
        if at < read_to - HOUR:  # in a backlog, the partition that is furthest ahead speaks for all
            return
        if is_faulty:
            streak = self.by_name[name] = streak or Streak(at)
            streak.last, streak.score, streak.cause = at, min(streak.score + 1, CEILING), cause
        elif streak:
            streak.score -= FORGIVEN
            if streak.score <= 0 or at > streak.last + 2 * DAY:
                del self.by_name[name]

    def read(self) -> Iterator[CheckResult]:
        for name, fault in FAULTS.items():
            if (streak := self.by_name.get(name)) is None:
                yield CheckResult(name, None)
            elif streak.score >= TO_WARN and abs(streak.last - streak.began) >= fault.lasting:
                yield CheckResult(name, fault.summary.format(streak.cause))
