"""What a site may choose about inference."""

from dataclasses import dataclass, field

from xxhash import xxh64_intdigest

from schemas import Attributes
from schemas.ehr import EhrMapping
from schemas.groups import group_of
from schemas.scale import fold

_BLIND_SEED = 1  # so that being blind says nothing about a referral's place among ties


@dataclass(frozen=True)
class InferenceRules:
    blind_share: float = 0.1
    subgroups: tuple[str, ...] = ()
    threads: int | None = None
    mapping: EhrMapping = field(default_factory=EhrMapping)

    def is_blind(self, referral_id: str) -> bool:
        """By the id alone, so that an amendment does not reveal the prediction."""
        return xxh64_intdigest(referral_id.encode(), _BLIND_SEED) < self.blind_share * 2**64

    def groups_of(self, attributes: Attributes | None) -> dict[str, str] | None:
        """Only the attributes that the site named leave the referrals topic."""
        values = {fold(name): value for name, value in (attributes or {}).items()}
        groups = {name: group_of(name, values.get(fold(name))) for name in self.subgroups}
        return {name: group for name, group in groups.items() if group} or None
