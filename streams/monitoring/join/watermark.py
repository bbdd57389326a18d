"""How far the queue is complete: no prediction that belongs earlier is still on its way."""

import math

import msgspec

from streams.times import DAY, HOUR

# Covers a producer's batching and the skew between partitions.
SETTLE_SECONDS = 3.0
MAX_ARRIVALS = 256
# A load of old referrals may come in any order, so it settles as a whole, unless it never ends.
LONGEST_LOAD = HOUR
LONGEST_WAIT_FOR_INFERENCE = 4 * DAY
# Further behind than a weekly export is, a referral says nothing about the model as it is today.
HISTORY_AFTER = 8 * DAY
# A sender is waited for once it has been late on three days of a month, each time with at least
# ten referrals and a twentieth of the day's. Fewer cannot sway a detector.
HABIT_DAYS, HABIT_MEMORY_DAYS, HABIT_REFERRALS, HABIT_SHARE = 3, 28, 10, 0.05
# The oldest of an export is about twice as late as its mean.
HABIT_MARGIN = 2.5


class Arrival(msgspec.Struct, array_like=True, frozen=True):
    """One batch of new predictions."""

    earliest_place: float
    recorded_at: float
    consumed_at: float
    asked_at: float = 0.0  # the latest record time of a referral that our inference answered
    load_began: float = 0.0  # if they are of old referrals

    def __or__(self, later: "Arrival") -> "Arrival":
        return Arrival(
            min(self.earliest_place, later.earliest_place),
            max(self.recorded_at, later.recorded_at),
            later.consumed_at,
            max(self.asked_at, later.asked_at),
            self.load_began,
        )


class Lateness(msgspec.Struct, array_like=True):
    """One day's labelled referrals, and those of them that came after newer ones."""

    referrals: int = 0
    late: int = 0
    total_seconds: float = 0.0


class Watermark(msgspec.Struct):
    # The batches that are too fresh to be sure that nothing before them is missing.
    fresh: list[Arrival] = []
    frontier: float = -math.inf  # the `received_at` up to which referrals have had their turn
    newest: float | None = None  # of the believable `received_at`s
    # The same by the hour of their records, so that a backlog is read as the live stream was.
    newest_by_hour: dict[int, float] = {}
    lateness_by_day: dict[int, Lateness] = {}

    def note(self, arrival: Arrival) -> None:
        for number, known in enumerate(self.fresh):
            if arrival.load_began and abs(known.load_began - arrival.load_began) < LONGEST_LOAD:
                self.fresh[number] |= arrival
                return
        self.fresh.append(
            self.fresh.pop() | arrival if len(self.fresh) >= MAX_ARRIVALS else arrival
        )

    def note_receipt(self, received_at: float, sent_at: float) -> None:
        hour = int(sent_at // HOUR)
        self.newest = max(received_at, self.newest or received_at)
        self.newest_by_hour[hour] = max(received_at, self.newest_by_hour.get(hour, received_at))

    def note_lateness(self, sent_at: float, seconds: float) -> None:
        """Of a labelled referral; 0 if it came in its order. Strays have no labels."""
        day = self.lateness_by_day.setdefault(int(sent_at // DAY), Lateness())
        day.referrals += 1
        day.late += seconds > 0
        day.total_seconds += seconds

    def newest_before(self, hour: int) -> float:
        """The newest referral that had been sent a whole hour before that one began."""
        earlier = (newest for own, newest in self.newest_by_hour.items() if own < hour - 1)
        return max(earlier, default=-math.inf)

    @property
    def allowance(self) -> float:
        """How long to wait for a site that sends daily or weekly, while others send at once."""
        means = sorted(
            day.total_seconds / day.late
            for day in self.lateness_by_day.values()
            if day.late >= max(HABIT_REFERRALS, HABIT_SHARE * day.referrals)
        )
        is_habit = len(means) >= HABIT_DAYS
        return min(HABIT_MARGIN * means[-HABIT_DAYS], HISTORY_AFTER) if is_habit else 0.0

    def settle(self, clock: float, now: float, answered_to: float) -> float:
        """Forget what has settled. The queue is complete before the place that is returned.

        Inference takes a backlog one partition at a time, so its predictions settle only when it
        has answered all the referrals of their time: those sent before `answered_to`.
        """
        answered_to = max(answered_to, clock - LONGEST_WAIT_FOR_INFERENCE)
        self.fresh = [
            each
            for each in self.fresh
            if each.recorded_at > clock - SETTLE_SECONDS
            or each.consumed_at > now - SETTLE_SECONDS
            or each.asked_at > answered_to - SETTLE_SECONDS
        ]
        self.newest_by_hour = {h: at for h, at in self.newest_by_hour.items() if at > self.frontier}
        days, first = self.lateness_by_day.items(), clock // DAY - HABIT_MEMORY_DAYS
        self.lateness_by_day = {day: lateness for day, lateness in days if day > first}
        limit = clock - allowance if (allowance := self.allowance) else math.inf
        return min(limit, *(each.earliest_place for each in self.fresh), math.inf)
