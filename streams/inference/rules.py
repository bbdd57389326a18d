"""What a site may choose about inference."""

from dataclasses import dataclass, field

from xxhash import xxh64_intdigest

from schemas import Attributes
from schemas.ehr import EhrMapping
from schemas.groups import USUAL_SUBGROUPS, groups_in

_BLIND_SEED = 1  # so that being blind says nothing about a referral's place among ties


@dataclass(frozen=True)
class InferenceRules:
    blind_share: float = 0.1
    subgroups: tuple[str, ...] = USUAL_SUBGROUPS
    threads: int | None = None
    mapping: EhrMapping = field(default_factory=EhrMapping)

    def is_blind(self, referral_id: str) -> bool:
        """By its first id alone, so that no amendment or renumbering reveals the prediction."""
        return xxh64_intdigest(referral_id.encode(), _BLIND_SEED) < self.blind_share * 2**64

    def groups_of(self, attributes: Attributes | None) -> dict[str, str] | None:
        """Only the attributes in `subgroups` leave the referrals topic."""
        return groups_in(attributes, self.subgroups) or None
