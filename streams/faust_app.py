"""Faust, set up to do nothing but consume."""

import logging
from typing import Any

import faust
from faust.transport.drivers import aiokafka

from streams.broker import Broker

# Under our name, the messages of these classes would be trusted not to quote a record.
_FAUST_LOG = logging.getLogger("faust.consumer")


class _ConsumerThread(aiokafka.AIOKafkaConsumerThread):
    logger = _FAUST_LOG

    def _create_worker_consumer(self, transport: aiokafka.Transport) -> Any:
        consumer = super()._create_worker_consumer(transport)
        # Otherwise we would act on what an EHR wrote in a transaction and then aborted. Faust has
        # no setting for this, short of transactions of its own.
        consumer._isolation_level = "read_committed"
        return consumer


class _Consumer(aiokafka.Consumer):
    logger = _FAUST_LOG

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)


def faust_app(role: str, broker: Broker, folder: str) -> faust.App:
    app = faust.App(
        broker.group(role),
        broker=[f"kafka://{server}" for server in broker.servers],
        datadir=folder,
        web_enabled=False,
        topic_disable_leader=True,
        topic_allow_declare=False,
        table_standby_replicas=0,  # there are no tables, and this picks Kafka's plain assignor
        consumer_auto_offset_reset="earliest",
        broker_session_timeout=10.0,
        broker_commit_interval=1.0,
        stream_recovery_delay=0.0,
    )
    app.transport.Consumer = _Consumer  # type: ignore[misc]
    return app
