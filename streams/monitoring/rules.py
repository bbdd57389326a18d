"""What a site may choose about its monitor."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from schemas import InputError, Scale
from schemas.groups import USUAL_SUBGROUPS


@dataclass(frozen=True)
class MonitorRules:
    alarm_detectors: tuple[str, ...] = ("betting", "cddm")
    labels_between_false_alarms: int = 3000  # on average, at least
    label_wait: timedelta | None = None  # None learns it from the labels' delays
    retention: timedelta = timedelta(days=90)
    urgency: tuple[str, ...] = ()
    max_under_triage: float | None = None
    subgroups: tuple[str, ...] = USUAL_SUBGROUPS  # for a prediction that names none

    def scale_for(self, classes: tuple[str, ...], model_urgency: tuple[str, ...] | None) -> Scale:
        """Order classes as the site says, or else as their model does, or else by number."""
        for urgency in (self.urgency, model_urgency):
            if urgency:
                # A list that names other classes is about another model.
                with suppress(InputError):
                    return Scale.of(classes, urgency)
        return Scale.of(classes)
