"""Numbers and names as a reader with no statistics would say them."""

from datetime import UTC, datetime

import humanize

from schemas import time_at

DETECTORS = {
    "betting": ("Betting", "Any kind of override that has become more common"),
    "cddm": ("CDDM", "More errors than the model's confidence predicts"),
    "hddm_a": ("HDDM-A", "A rise in errors, for any reason"),
    "rddm": ("RDDM", "Errors above their lowest level so far"),
}
ACTIONS = {
    "rolled_back": "Rolled back to",
    "promoted": "Went live",
    "requested": "Retraining asked",
}
SERVICES = {"inference": "Predicting", "monitor": "Monitoring", "retrain": "Archiving cases"}


def share(value: float | None, decimals: int = 0) -> str:
    return "n/a" if value is None else f"{value:.{decimals}%}"


def chance(value: float) -> str:
    return "under 1%" if value < 0.01 else share(value)


def count(value: float) -> str:
    return f"{value:,.0f}"


def decimal(value: float) -> str:
    return f"{value:.2f}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    return humanize.naturaldelta(seconds)


def day(time: datetime | float) -> str:
    time = time.astimezone(UTC) if isinstance(time, datetime) else time_at(time)
    return f"{time.day} {time:%b %Y}"


def moment(time: datetime | float) -> str:
    time = time.astimezone(UTC) if isinstance(time, datetime) else time_at(time)
    return f"{day(time)}, {time:%H:%M} UTC"
