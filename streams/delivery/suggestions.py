"""Which predictions may reach a clinician, as a result or over HTTP."""

from schemas import Prediction
from schemas.ehr.suggestion import Suggestion
from streams.home.files import UnusableFileError
from streams.registry.registry import Registry
from streams.registry.trust import UNTRUSTED

WITHDRAWN_MODEL = "the model has been withdrawn since it answered"


class Suggestions:
    def __init__(self, registry: Registry) -> None:
        self._registry, self._checked = registry, object()
        self._withdrawn: dict[str, bool] | None = None

    def of(self, prediction: Prediction) -> Suggestion | None:
        """None for another model's: one that we only watch, or that has never been live here."""
        withdrawn, version = self._models(), prediction.model_version
        if prediction.referral_offset is None:
            return None
        if withdrawn is None:
            return Suggestion.of(prediction, UNTRUSTED)
        if version and version not in withdrawn:
            return None
        return Suggestion.of(prediction, WITHDRAWN_MODEL if withdrawn.get(version or "") else None)

    def _models(self) -> dict[str, bool] | None:
        if (revision := self._registry.revision) != self._checked:
            try:
                self._withdrawn = self._registry.audit_log().withdrawn
            except UnusableFileError:
                self._withdrawn = None
            self._checked = revision
        return self._withdrawn
