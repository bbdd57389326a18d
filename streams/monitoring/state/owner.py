"""Which site the state in Redis is of."""

from msgspec import Struct

from streams.registry.announced import OtherSiteError


class Owner(Struct, frozen=True):
    """A site that has never had a model or an acknowledgement is known only by its Kafka."""

    site: str | None = None
    kafka: str | None = None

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
