"""Numbers and names as a reader with no statistics would say them."""

from streams.monitoring.detector_list import DETECTORS
from streams.wording import percent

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
SERVICES = {
    "inference": "Predicting",
    "monitor": "Monitoring",
    "retrain": "Archiving cases",
    "results": "Sending results",
}
_OTHER_CHECKS = {
    "terms": "Override check (betting), on words",
    "calibration": "Confidence check",
    "max_under_triage": "Limit on under-triage",
}


def detector(name: str) -> str:
    return DETECTORS[name].title if name in DETECTORS else _OTHER_CHECKS.get(name, name)


def share(value: float | None) -> str:
    return "n/a" if value is None else percent(value)


def chance(value: float) -> str:
    return "under 1%" if value < 0.01 else share(value)


def count(value: float) -> str:
    return f"{value:,.0f}"


def decimal(value: float) -> str:
    return f"{value:.2f}"
