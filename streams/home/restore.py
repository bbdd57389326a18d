"""Makes an older, damaged or moved home folder the site's own again."""

from contextlib import closing

from schemas import InputError
from streams.archive.archive_file import has_archive
from streams.archive.rebuild import Salvage, rebuild_archive
from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker
from streams.monitoring.monitor import hand_store_to
from streams.monitoring.state.owner import Owner
from streams.monitoring.state.store import Store
from streams.registry.announced import is_of_these_topics
from streams.registry.audit_log import AuditLog
from streams.registry.author import Author
from streams.registry.models_topic import ModelsTopic
from streams.registry.recovery import Recovery, recover_audit_log
from streams.registry.registry import Registry


class Restore:
    """It changes nothing until `run`."""

    def __init__(self, registry: Registry, broker: Broker, store: Store) -> None:
        self._registry, self._prefix, self._store = registry, broker.prefix, store
        with closing(Cluster(broker)) as cluster:
            announced, self._kafka = ModelsTopic(broker, cluster).steps(), cluster.cluster_id()
        if announced is None:
            raise InputError(f"this Kafka user may not read {broker.topics.models}; allow it Read")
        self._announced, self._owner = announced, store.state().owner

    @property
    def doubts(self) -> list[str]:
        """Signs that a setting is wrong, and that this would join two sites."""
        contents, home, doubts = self._registry.file.read(), self._registry.home, []
        audit_log = AuditLog.of(contents.steps)
        if contents.seal and contents.seal.prefix not in (None, self._prefix):
            doubts.append(
                f"{home} would move from the prefix {contents.seal.prefix} to {self._prefix}."
            )
        if not is_of_these_topics(audit_log, self._announced):
            doubts.append(f"{home} has no step of the audit log that is on the models topic.")
        ours = Owner.shown_by(self._announced, audit_log, self._kafka)
        if self._owner.is_other_than(ours):
            doubts.append(
                "The Redis keys are another site's. Its findings would become this one's."
            )
        return doubts

    def run(self, author: Author) -> tuple[Recovery, Salvage | None]:
        registry = self._registry
        # An older archive has notes that were erased since, and lacks the newer cases.
        salvage = rebuild_archive(registry.home) if has_archive(registry.home) else None
        recovery = recover_audit_log(registry, self._prefix, self._announced, author)
        hand_store_to(Owner(recovery.audit_log.site, self._kafka), self._store)
        return recovery, salvage
