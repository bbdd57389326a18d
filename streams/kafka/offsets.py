"""How far a group has read. Kafka forgets that after a week, so the home folder has a copy."""

import logging
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from kafka import OffsetAndMetadata, TopicPartition
from pydantic import Field

from streams.home.files import Stored, UnusableFileError, lock_at
from streams.kafka.clients import Broker
from streams.kafka.topics import Partition

LOCK_SECONDS = 1

log = logging.getLogger(__name__)


class StoredOffsets(Stored):
    # By role and topic id. A topic that is made again has a new id, and so none of these.
    groups: dict[str, dict[str, dict[int, int]]] = Field(default={})


class OffsetCopy:
    """It counts only where Kafka has no offset, so that resetting a group still works."""

    def __init__(self, home: Path, role: str, topic_ids: Mapping[str, str]) -> None:
        self._path, self._role, self._topic_ids = home / "offsets.json", role, topic_ids
        self._kept: dict[Partition, int] = {}
        self._has_warned = False

    def read(self) -> dict[Partition, int]:
        stored = self._stored().groups.get(self._role, {})
        return {
            Partition(topic, number): offset
            for topic, topic_id in self._topic_ids.items()
            for number, offset in stored.get(topic_id, {}).items()
        }

    def keep(self, offsets: Mapping[Partition, int]) -> None:
        """Only those that have moved, as other workers keep theirs in the same file."""
        if not (moved := offsets.items() - self._kept.items()):
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with lock_at(self._path.with_suffix(".lock")).acquire(LOCK_SECONDS):
                stored = self._stored()
                own = stored.groups.setdefault(self._role, {})
                for (topic, number), offset in moved:
                    own.setdefault(self._topic_ids[topic], {})[number] = offset
                stored.write(self._path)
            self._kept, self._has_warned = dict(offsets), False
        except OSError as error:  # a full disk must not stop predictions
            if not self._has_warned:
                why = error.strerror or "it is locked"
                risk = "after a week's stop, old records may be read again"
                log.warning("%s cannot be written (%s), so %s", self._path, why, risk)
            self._has_warned = True

    def _stored(self) -> StoredOffsets:
        with suppress(UnusableFileError):  # the next `keep` replaces it
            return StoredOffsets.read(self._path)
        return StoredOffsets()


def commit_offsets(broker: Broker, role: str, offsets: Mapping[Partition, int]) -> None:
    """For a group that has no members."""
    wanted = {TopicPartition(*p): OffsetAndMetadata(at, "", -1) for p, at in offsets.items()}
    if wanted:
        with closing(broker.consumer(role)) as consumer:
            consumer.commit(wanted)
