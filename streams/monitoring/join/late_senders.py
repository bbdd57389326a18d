"""Notices senders that are late by habit. Only labelled referrals count, as strays have none."""

import math

import msgspec

from streams.times import DAY

# Further behind than a weekly export is, a referral says nothing about the model as it is today.
HISTORY_AFTER = 8 * DAY
MEMORY_DAYS = 45  # so that it always holds a monthly export
# A habit is three days, each with ten such referrals and a twentieth of the day's. Fewer cannot
# sway a detector.
HABIT_DAYS, HABIT_REFERRALS, HABIT_SHARE = 3, 10, 0.05
# The oldest of an export is about twice as late as its mean.
HABIT_MARGIN = 2.5


class Day(msgspec.Struct, array_like=True):
    """The referrals that were sent on it."""

    referrals: int = 0
    late: int = 0  # came after newer ones
    late_seconds: float = 0.0
    history: int = 0
    missed: int = 0  # history from the last weeks, while the monitor was watching


class LateSenders(msgspec.Struct):
    by_day: dict[int, Day] = {}
    watching_since: float = math.inf

    def note_watched(self, received_at: float) -> None:
        self.watching_since = min(self.watching_since, received_at)

    def note_turn(self, received_at: float, sent_at: float, is_late: bool) -> None:
        day = self._day(sent_at)
        day.late += is_late
        day.late_seconds += (sent_at - received_at) * is_late

    def note_history(self, received_at: float, sent_at: float) -> None:
        day = self._day(sent_at)
        day.history += 1
        day.missed += received_at > max(self.watching_since, sent_at - MEMORY_DAYS * DAY)

    def forget(self, clock: float) -> None:
        first = clock // DAY - MEMORY_DAYS
        self.by_day = {number: day for number, day in self.by_day.items() if number > first}

    @property
    def allowance(self) -> float:
        """How long to wait for a site that sends daily or weekly, while others send at once."""
        days = (day for day in self.by_day.values() if _are_many(day.late, day.referrals))
        means = sorted(day.late_seconds / day.late for day in days)
        is_habit = len(means) >= HABIT_DAYS
        return min(HABIT_MARGIN * means[-HABIT_DAYS], HISTORY_AFTER) if is_habit else 0.0

    def sends_history(self, clock: float) -> bool:
        """Whether some of today's traffic goes unchecked. A load of last year's is not that."""
        days, week_began = self.by_day.values(), clock // DAY - 7
        week = [day for number, day in self.by_day.items() if number > week_began]
        of_late = sum(day.history for day in week), sum(day.referrals for day in week)
        is_daily = sum(day.history > 0 for day in week) >= HABIT_DAYS and _are_many(*of_late)
        missed = sum(day.missed for day in days if 2 * day.missed > day.history)
        return is_daily or _are_many(missed, sum(day.referrals for day in days))

    def _day(self, sent_at: float) -> Day:
        number = int(sent_at // DAY)
        day = self.by_day.get(number) or self.by_day.setdefault(number, Day())
        day.referrals += 1
        return day


def _are_many(some: int, referrals: int) -> bool:
    return some >= max(HABIT_REFERRALS, HABIT_SHARE * referrals)
