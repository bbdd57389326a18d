"""Which site the state in Redis is of."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from schemas import ModelEvent
from streams.registry.announced import OtherSiteError, site_of
from streams.registry.audit_log import AuditLog


class Owner(Struct, frozen=True):
    """A site that has never had a model or an acknowledgement is known only by its Kafka."""

    site: str | None = None
    kafka: str | None = None

    @classmethod
    def shown_by(
        cls, announced: Sequence[ModelEvent], audit_log: AuditLog, kafka: str | None
    ) -> Self:
        """The models topic says which site it is. Until it has a step, the home folder does."""
        return cls(site_of(announced) or audit_log.site, kafka)

    def is_other_than(self, other: Owner) -> bool:
        if self.site and other.site:
            return self.site != other.site
        return bool(self.kafka and other.kafka and self.kafka != other.kafka)

    def confirmed_by(self, seen: Owner) -> Owner:
        if self.is_other_than(seen):
            what = "audit log" if self.site and seen.site else "Kafka cluster"
            raise OtherSiteError(
                f"the Redis keys under this prefix belong to a site with another {what}; check "
                "`home`, `kafka`, `redis` and `prefix`, or if the site has moved run "
                "`triagewatch restore`"
            )
        return Owner(seen.site or self.site, seen.kafka or self.kafka)
