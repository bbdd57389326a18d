"""What a site may choose about retraining."""

from datetime import timedelta

from pydantic import BaseModel


class RetrainingRules(BaseModel, frozen=True):
    auto_promote: bool = False
    retention: timedelta = timedelta(days=365)
    urgency: tuple[str, ...] = ()
    threads: int | None = None
