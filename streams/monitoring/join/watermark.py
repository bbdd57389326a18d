"""How far the queue is complete: no prediction that belongs earlier is still on its way."""

import math

import msgspec

from streams.times import HOUR

# Covers a producer's batching and the skew between partitions.
SETTLE_SECONDS = 3.0
MAX_ARRIVALS = 256
# A load of old referrals may come in any order, so it settles as a whole, unless it never ends.
LONGEST_LOAD = HOUR


class Arrival(msgspec.Struct, array_like=True, frozen=True):
    """One batch of new predictions."""

    earliest_place: float
    recorded_at: float
    consumed_at: float
    asked_at: float = 0.0  # the latest record time of a referral that our inference answered
    load_began: float = 0.0  # if they are of old referrals

    def __or__(self, later: Arrival) -> Arrival:
        return Arrival(
            min(self.earliest_place, later.earliest_place),
            max(self.recorded_at, later.recorded_at),
            later.consumed_at,
            max(self.asked_at, later.asked_at),
            self.load_began,
        )


class Watermark(msgspec.Struct):
    # The batches that are too fresh to be sure that nothing before them is missing.
    fresh: list[Arrival] = []
    frontier: float = -math.inf  # the `received_at` up to which referrals have had their turn
    newest: float | None = None  # of the believable `received_at`s
    # The same by the hour of their records, so that a backlog is read as the live stream was.
    newest_by_hour: dict[int, float] = {}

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

    def newest_before(self, hour: int) -> float:
        """The newest referral that had been sent a whole hour before that one began."""
        earlier = (newest for own, newest in self.newest_by_hour.items() if own < hour - 1)
        return max(earlier, default=-math.inf)

    def settle(self, clock: float, now: float, answered_to: float, archived_to: float) -> float:
        """Forget what has settled. The queue is complete before the place that is returned.

        Inference takes a backlog one partition at a time, so its predictions settle only when it
        has answered all the referrals of their time: those sent before `answered_to`. Likewise
        their notes are looked up only once the archive has all that had been sent by then.
        """
        self.fresh = [
            each
            for each in self.fresh
            if each.recorded_at > clock - SETTLE_SECONDS
            or each.consumed_at > min(now - SETTLE_SECONDS, archived_to)
            or each.asked_at > answered_to - SETTLE_SECONDS
        ]
        self.newest_by_hour = {h: at for h, at in self.newest_by_hour.items() if at > self.frontier}
        return min((each.earliest_place for each in self.fresh), default=math.inf)
