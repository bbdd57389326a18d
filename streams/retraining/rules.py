"""What a site may choose about retraining."""

from datetime import timedelta

from pydantic import BaseModel

from classifier.training.config import DEFAULT_ENCODER
from schemas.ehr import EhrMapping
from schemas.groups import USUAL_SUBGROUPS


class RetrainingRules(BaseModel, frozen=True):
    auto_promote: bool = False
    retention: timedelta = timedelta(days=365)
    urgency: tuple[str, ...] = ()
    label_wait: timedelta | None = None
    encoder: str = DEFAULT_ENCODER  # for a first model
    threads: int | None = None
    mapping: EhrMapping = EhrMapping()
    subgroups: tuple[str, ...] = USUAL_SUBGROUPS
