"""Whether a service is making progress: known in its process, and told to others by a file."""

import time
from contextlib import suppress

from platformdirs import user_cache_path

# An idle service beats every second, and its slowest batch takes under a minute.
STALE_AFTER_SECONDS = 120


class Heartbeat:
    def __init__(self, prefix: str, role: str) -> None:
        # Local to the machine or container, unlike the home folder that workers share.
        self._file = user_cache_path("triagewatch") / f"{prefix}.{role}.heartbeat"
        self._beaten_at = time.monotonic()
        self._trouble: str | None = "starting"

    def beat(self) -> None:
        self._beaten_at, self._trouble = time.monotonic(), None
        with suppress(OSError):  # a full disk must not stop predictions
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.touch()

    def wait_for(self, what: str) -> None:
        self._trouble = f"waiting for {what}"

    def stop(self) -> None:
        with suppress(OSError):
            self._file.unlink()

    @property
    def age(self) -> float:
        return time.monotonic() - self._beaten_at

    @property
    def why_unhealthy(self) -> str | None:
        return self._trouble or "stalled" if self.age >= STALE_AFTER_SECONDS else None

    @property
    def why_unready(self) -> str | None:
        return self._trouble or self.why_unhealthy

    @property
    def is_fresh_on_this_machine(self) -> bool:
        return (
            self._file.exists() and time.time() - self._file.stat().st_mtime < STALE_AFTER_SECONDS
        )
