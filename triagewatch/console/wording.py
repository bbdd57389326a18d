"""Numbers and names as a reader with no statistics would say them."""

from datetime import UTC, datetime

from schemas import time_at

# Each with its tone.
HEADLINES = {
    "yes": ("good", "Yes. No drift is seen"),
    "with_care": ("caution", "With care. No drift is seen, but there is a warning"),
    "cannot_tell": ("unknown", "Cannot tell"),
    "no": ("bad", "No. The model does not fit clinicians' decisions"),
    "suspended": ("caution", "The model is suspended"),
}
INCIDENT_TITLES = {
    "real": "Clinicians' decisions changed",
    "miscalibrated": "The model never fitted",
    "degraded": "Under-triage is over its limit",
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


def day(time: datetime | float) -> str:
    time = time.astimezone(UTC) if isinstance(time, datetime) else time_at(time)
    return f"{time.day} {time:%b %Y}"


def moment(time: datetime | float) -> str:
    time = time.astimezone(UTC) if isinstance(time, datetime) else time_at(time)
    return f"{day(time)}, {time:%H:%M} UTC"
