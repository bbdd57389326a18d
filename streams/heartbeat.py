"""A file that a service touches whenever it finishes a piece of work."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import user_cache_path

# An idle service beats every second, and a batch of very long notes takes under a minute.
STALE_AFTER_SECONDS = 120


@dataclass(frozen=True)
class Heartbeat:
    path: Path

    @classmethod
    def of(cls, prefix: str, role: str) -> Self:
        """Local to the machine or container, unlike the home folder that workers share."""
        return cls(
            user_cache_path("triagewatch", ensure_exists=True) / f"{prefix}.{role}.heartbeat"
        )

    def beat(self) -> None:
        self.path.touch()

    def stop(self) -> None:
        self.path.unlink(missing_ok=True)

    @property
    def is_fresh(self) -> bool:
        return self.path.exists() and time.time() - self.path.stat().st_mtime < STALE_AFTER_SECONDS
