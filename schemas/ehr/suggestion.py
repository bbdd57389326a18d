"""What a clinician may be shown of a prediction, whichever way it travels."""

from typing import Self

from pydantic import BaseModel, Field

from schemas.base import Time
from schemas.echo import statement
from schemas.referrals import Prediction


class Suggestion(BaseModel, frozen=True):
    """A machine's suggestion. With no `level`, a clinician triages without one."""

    referral_id: str
    level: str | None = Field(
        None, description="The one to show: `suggested`, or else `predicted`."
    )
    predicted: str | None = None
    suggested: str | None = None
    probabilities: dict[str, float] | None = None
    needs_manual_triage: str | None = Field(None, description="Why the model gave no answer.")
    blind: bool = Field(
        False, description="The answer is withheld, so that it can be checked fairly."
    )
    cancelled: bool = False
    text_cut: bool = Field(False, description="The model read only part of a long note.")
    model_version: str | None = None
    received_at: Time | None = None
    revised_at: Time | None = None

    @classmethod
    def of(cls, prediction: Prediction, distrust: str | None = None) -> Self:
        """`distrust` says why its model's answers may no longer be shown."""
        fields = {name: getattr(prediction, name, None) for name in cls.model_fields}
        if prediction.probabilities and distrust:
            fields["needs_manual_triage"] = distrust
        if prediction.blind or prediction.cancelled or fields["needs_manual_triage"]:
            return cls(**fields | dict.fromkeys(("predicted", "suggested", "probabilities")))
        return cls(**fields | {"level": prediction.suggested or prediction.predicted})

    @property
    def identifier(self) -> tuple[str, str]:
        """The system and the number. Only an id from a FHIR Identifier has a system."""
        system, _, number = self.referral_id.partition("|")
        is_token = number and ":" in system and " " not in system
        return (system, number) if is_token else ("", self.referral_id)

    @property
    def headline(self) -> str:
        if self.cancelled:
            return statement("none, as the referral is cancelled")
        return statement(self.level or "none, triage by hand")

    @property
    def detail(self) -> str:
        if self.level is None:
            withheld = "withheld, so that the model can be checked fairly"
            return statement(self.needs_manual_triage or ("none" if self.cancelled else withheld))
        chance = (self.probabilities or {}).get(self.level, 0.0)
        remarks = [f"{min(max(chance, 0.01), 0.99):.0%} likely"]
        remarks += ["set above the likeliest level, for safety"] * (self.level != self.predicted)
        remarks += ["only part of a long note was read"] * self.text_cut
        return statement("; ".join([*remarks, f"model {self.model_version}"]))
