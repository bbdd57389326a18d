"""How far the archive has got through the referrals. An outcome waits for its note."""

import math
from collections.abc import Mapping

from streams.kafka.topics import Partition
from streams.monitoring.join.inference_progress import InferenceProgress

# A worker that is behind and has stood still this long is down. Judging goes on without notes.
PATIENCE_SECONDS = 20.0


class ArchiveProgress:
    """The retraining worker commits a referral only after it is in the archive."""

    def __init__(self) -> None:
        self.archived_to = 0.0  # each referral that was sent before is there, or is not waited for
        self._progress = InferenceProgress()
        self._committed: Mapping[Partition, int] | None = None
        self._moved_at = 0.0

    def observe(
        self, at: float, ends: Mapping[Partition, int], committed: Mapping[Partition, int]
    ) -> None:
        own = {partition: committed.get(partition, 0) for partition in ends}
        if own != self._committed or own == ends:
            self._committed, self._moved_at = own, at
        self._progress.observe(at, ends, own, math.inf)
        is_down = at - self._moved_at > PATIENCE_SECONDS
        self.archived_to = (
            math.inf if is_down else at if own == ends else self._progress.answered_to
        )
