"""Takes referrals out of the archive and Redis, for good."""

from collections.abc import Sequence
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from schemas import Erasure
from streams.archive.archive import Archive
from streams.archive.archive_file import has_archive
from streams.archive.leftovers import shred_damaged_copy
from streams.home.files import UnusableFileError
from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker, Publisher
from streams.kafka.topics import Outgoing
from streams.monitoring.monitor import erase_from_store
from streams.monitoring.state.store import Store


def erase_referrals(
    referral_ids: Sequence[str], home: Path, broker: Broker, store: Store, retention: timedelta
) -> tuple[int, dict[str, timedelta | None]]:
    """Return how many the archive had, and how long Kafka keeps each topic that names them.

    Each store keeps a digest of the id, which turns away a redelivery. The message on Kafka
    erases them again from a store that is rebuilt.
    """
    erasures = [Erasure.checked(referral_id=referral_id) for referral_id in referral_ids]
    ids, found, topics = [erasure.referral_id for erasure in erasures], 0, broker.topics
    damage = None
    shred_damaged_copy(home)  # which may have a note and have lost its id
    try:
        if has_archive(home):
            with closing(Archive(home)) as archive:
                found = archive.erase(ids)
    except UnusableFileError as fault:
        damage = fault
    with closing(Cluster(broker)) as cluster, closing(Publisher(broker)) as publisher:
        cluster.provide([topics.erasures], retention)
        publisher.publish([Outgoing.to(topics.erasures, erasure) for erasure in erasures])
        erase_from_store(store, ids)
        if damage:
            raise UnusableFileError(f"erased from Redis only: {damage}, and erase again")
        return found, cluster.retentions([topics.referrals, topics.labels, topics.predictions])
