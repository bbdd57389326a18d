"""Which predictions may reach a clinician, as a result or over HTTP."""

from schemas import Prediction
from schemas.ehr.suggestion import Suggestion
from streams.home.files import UnusableFileError
from streams.registry.registry import Registry
from streams.registry.trust import UNTRUSTED

NO_LONGER_LIVE = "the model that answered is no longer live"


class Suggestions:
    def __init__(self, registry: Registry) -> None:
        self._registry, self._checked = registry, object()
        self._live: str | None = None
        self._served: set[str | None] | None = None  # None while the log cannot be trusted

    def of(self, prediction: Prediction) -> Suggestion | None:
        """None for another model's: one that we only watch, or that has never been live here."""
        self._follow_registry()
        version = prediction.model_version
        if prediction.referral_offset is None:
            return None
        if self._served is None:
            return Suggestion.of(prediction, UNTRUSTED)
        if version and version not in self._served:
            return None
        return Suggestion.of(prediction, None if version == self._live else NO_LONGER_LIVE)

    def _follow_registry(self) -> None:
        if (revision := self._registry.revision) != self._checked:
            try:
                audit_log = self._registry.audit_log()
                self._live, self._served = (
                    audit_log.live,
                    {audit_log.current, *audit_log.earlier_models},
                )
            except UnusableFileError:
                self._live = self._served = None
            self._checked = revision
