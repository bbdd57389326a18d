"""Faust, set up to deliver records in bundles and to commit only what has been handled.

Faust spends more on each message than the monitor does on a record, so one message carries all
that a fetch brought from a partition. It also acknowledges messages that it skips in a rebalance,
or that an exception cuts short, so its acknowledgements are not what is committed.
"""

import logging
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import faust
from aiokafka.errors import GroupAuthorizationFailedError
from faust.transport.drivers import aiokafka
from faust.types import TP
from faust.types.auth import CredentialsT

from streams.kafka.clients import FETCH_WAIT_MS, NEW_PARTITIONS_MS, Broker, record_of
from streams.kafka.security import KafkaSecurity
from streams.kafka.topics import Record

BUNDLES_AHEAD = 8
# Under our name, the messages of these classes would be trusted not to quote a record.
_FAUST_LOG = logging.getLogger("faust.consumer")


class _ConsumerThread(aiokafka.AIOKafkaConsumerThread):
    logger = _FAUST_LOG

    def _create_worker_consumer(self, transport: aiokafka.Transport) -> Any:
        consumer = super()._create_worker_consumer(transport)
        # Otherwise we would act on what an EHR wrote in a transaction and then aborted. Faust has
        # no setting for this, short of transactions of its own.
        consumer._isolation_level = "read_committed"
        # While a fetch waits on a quiet topic, the busy ones on that broker cannot be fetched.
        consumer._fetch_max_wait_ms = FETCH_WAIT_MS
        return consumer


class Bundle(NamedTuple):
    """Consecutive records of one partition."""

    partition: TP
    follows: int  # where the bundle before it ended, or 0 if it starts at the committed offset
    records: list[Record]


class Consumer(aiokafka.Consumer):
    logger = _FAUST_LOG

    def on_init(self) -> None:
        self.fetched_at: float | None = None  # even an idle consumer asks every second
        self._fetched_to: dict[TP, int] = {}
        self._handled_to: dict[TP, int] = {}
        self._may_commit = True

    async def note_handled(self, bundles: Iterable[Bundle]) -> None:
        for partition, follows, records in bundles:
            done = max(self._handled_to.get(partition, 0), self._committed_offset[partition] or 0)
            if follows <= done:
                self._handled_to[partition] = max(done, records[-1].offset + 1)
            elif self.flow_active:  # Faust has dropped a bundle. After a rebalance it seeks anyway.
                await self.perform_seek()

    @property
    def refusal(self) -> Exception | None:
        """aiokafka keeps this for the next fetch, which Faust never makes outside a group."""
        coordinator = getattr(getattr(self._thread, "_consumer", None), "_coordinator", None)
        error = getattr(coordinator, "_pending_exception", None)
        return error if isinstance(error, GroupAuthorizationFailedError) else None

    async def abandon(self, recreated: Collection[str]) -> None:
        """Commit nothing more, and take back what may have been committed to the new topics."""
        self._may_commit = False
        if starts := {tp: 0 for tp in self.assignment() if tp.topic in recreated}:
            await super()._commit(starts)

    def on_buffer_full(self, tp: TP) -> None:
        """A full queue holds fetching up anyway. Faust would also pause it for a second."""

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _wait_next_records(self, timeout: float) -> Any:
        self.fetched_at = time.monotonic()
        return await super()._wait_next_records(timeout)

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        fetched = await super()._getmany(active_partitions, timeout)
        return {
            partition: [replace(records[-1], value=self._bundle(partition, records))]
            for partition, records in fetched.items()
            if records
        }

    def _bundle(self, partition: TP, fetched: list[Any]) -> Bundle:
        follows = self._fetched_to.get(partition, 0)
        self._fetched_to[partition] = fetched[-1].offset + 1
        records = [record_of(record) for record in fetched]
        # Or Faust would drop records at offsets that it has seen, as after Kafka loses its tail.
        self._read_offset[partition] = None
        if records[0].offset < (self._committed_offset[partition] or 0):
            self._committed_offset[partition], self._handled_to[partition] = None, 0
        return Bundle(partition, follows if follows <= records[0].offset else 0, records)

    def _new_offset(self, tp: TP) -> int | None:
        self._acked[tp].clear()
        self._acked_index[tp].clear()
        return self._handled_to.get(tp)

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        return self._may_commit and await super()._commit(offsets)


def faust_app(role: str, broker: Broker, folder: str, bundle_size: int) -> faust.App:
    app = faust.App(
        broker.group(role),
        broker=[f"kafka://{server}" for server in broker.servers],
        broker_credentials=_credentials(broker.access),
        broker_client_id="triagewatch",
        datadir=folder,
        web_enabled=False,
        topic_disable_leader=True,
        topic_allow_declare=False,
        table_standby_replicas=0,  # there are no tables, and this picks Kafka's plain assignor
        consumer_auto_offset_reset="earliest",
        consumer_metadata_max_age_ms=NEW_PARTITIONS_MS,
        broker_session_timeout=10.0,
        broker_commit_interval=1.0,
        broker_max_poll_records=bundle_size,
        stream_buffer_maxsize=BUNDLES_AHEAD,
        stream_recovery_delay=0.0,
    )
    app.transport.Consumer = Consumer  # type: ignore[misc]
    return app


def _credentials(access: KafkaSecurity) -> CredentialsT | None:
    # With SASL, Faust ignores the app's own TLS context, and would send the password in the clear.
    if access.mechanism and access.password:
        return faust.SASLCredentials(
            username=access.username,
            password=access.password.get_secret_value(),
            mechanism=access.mechanism,
            ssl_context=access.ssl_context,
        )
    return faust.SSLCredentials(access.ssl_context) if access.tls else None
