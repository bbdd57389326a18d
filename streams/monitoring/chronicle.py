"""What is kept of one model's past for people to look at. Its size is bounded."""

import msgspec

from streams.monitoring.timeline import Timeline

RECENT_OUTCOMES = 500  # over which "now" is measured


class Chronicle(msgspec.Struct):
    bins: bytes = b""

    @property
    def timeline(self) -> Timeline:
        return Timeline.restore(self.bins)
