"""Holds the queue back while predictions that belong near its head may still be coming."""

import math

import msgspec

# Covers a producer's batching and the skew between partitions.
SETTLE_SECONDS = 3.0
MAX_ARRIVALS = 256


class Arrival(msgspec.Struct, array_like=True, frozen=True):
    """One batch of new predictions."""

    earliest_received_at: float
    recorded_at: float
    consumed_at: float


class Arrivals(msgspec.Struct):
    """The batches that are too fresh to be sure that nothing before them is missing."""

    fresh: list[Arrival] = []

    def note(self, arrival: Arrival) -> None:
        if len(self.fresh) >= MAX_ARRIVALS:
            last = self.fresh.pop()
            arrival = Arrival(
                min(last.earliest_received_at, arrival.earliest_received_at),
                max(last.recorded_at, arrival.recorded_at),
                arrival.consumed_at,
            )
        self.fresh.append(arrival)

    def settle(self, clock: float, now: float) -> float:
        """Forget what has settled. Referrals received before the time returned are complete."""
        self.fresh = [
            arrival
            for arrival in self.fresh
            if arrival.recorded_at > clock - SETTLE_SECONDS
            or arrival.consumed_at > now - SETTLE_SECONDS
        ]
        return min((arrival.earliest_received_at for arrival in self.fresh), default=math.inf)
