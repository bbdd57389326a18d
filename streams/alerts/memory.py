"""What the alerts service has said, and has still to deliver. It is in the home folder."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from streams.home.files import Stored


class Alert(BaseModel, frozen=True):
    subject: str  # the same for an incident's opening, its reminders and its end
    severity: Literal["failure", "warning", "info", "success"]  # as Apprise names them
    title: str
    body: str
    page: str  # of the console


class OpenSubject(BaseModel):
    opening: Alert
    opened_at: float
    told_at: float


class Outbox(BaseModel):
    waiting: list[Alert] = Field(default=[])
    failure: str | None = None  # of the last try


class AlertMemory(Stored):
    drift_topic_id: str | None = None  # None until that topic has first been read
    offsets: dict[int, int] = Field(default={})
    events_seen: list[str] = Field(default=[])
    open: dict[str, OpenSubject] = Field(default={})
    outboxes: dict[str, Outbox] = Field(default={})  # by a digest, as a URL may hold a secret


def memory_file(home: Path) -> Path:
    return home / "alerts.json"
