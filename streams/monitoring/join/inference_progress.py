"""How far our inference has got through the referrals. No timeout could know that."""

import math
from collections import deque
from collections.abc import Mapping

from streams.kafka.topics import Partition

MAX_MARKS = 256


class InferenceProgress:
    """Inference commits a referral only after its prediction is in Kafka."""

    def __init__(self) -> None:
        self.answered_to = 0.0  # the monitor has read the prediction of each referral sent before
        self._asked: deque[tuple[float, Mapping[Partition, int]]] = deque()
        self._unread = (math.inf, 0.0)  # since when Kafka has had the predictions up to when

    def observe(
        self,
        at: float,
        ends: Mapping[Partition, int],
        committed: Mapping[Partition, int],
        monitor_clock: float,
    ) -> None:
        """`ends` are of the referrals. Both they and `committed` were read just before `at`."""
        if monitor_clock >= self._unread[0]:
            self.answered_to, self._unread = self._unread[1], (math.inf, 0.0)
        if len(self._asked) >= MAX_MARKS:
            self._asked.pop()
        self._asked.append((at, ends))
        while self._asked and all(committed.get(p, 0) >= n for p, n in self._asked[0][1].items()):
            if self._unread[0] < at:  # or a monitor that is always a little behind would never gain
                break
            self._unread = at, self._asked.popleft()[0]
