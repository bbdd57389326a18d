import asyncio
import uuid
from contextlib import asynccontextmanager, closing
from datetime import timedelta

import pytest
from aiokafka import AIOKafkaConsumer
from kafka import KafkaProducer

from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker
from streams.kafka.offsets import OffsetCopy
from streams.kafka.topics import Partition
from streams.runtime.backlog import Backlog, Batching
from streams.runtime.consumer import GroupConsumer

ROLE = "inference"
WITHIN_SECONDS = 60


@pytest.fixture
def broker(kafka_address):
    broker = Broker(kafka_address, f"test-{uuid.uuid4().hex[:8]}")
    with closing(Cluster(broker)) as cluster:
        cluster.provide(broker.topics, timedelta(days=1))
    return broker


def send(broker, *values):
    with closing(KafkaProducer(bootstrap_servers=broker.servers)) as producer:
        for value in values:
            producer.send(broker.topics.referrals, value, partition=0).get()


def committed(broker):
    with closing(Cluster(broker)) as cluster:
        return sum(cluster.committed(ROLE).values())


def run(scenario):
    return asyncio.run(asyncio.wait_for(scenario, WITHIN_SECONDS))


@asynccontextmanager
async def member(broker, copy=None):
    """A consumer, and its bundles of one record each."""
    consumer = GroupConsumer(broker, ROLE, Backlog(Batching(8, 0, 100, sizes=(20,))), copy)
    try:
        yield consumer, consumer.bundles(1)
    finally:
        await consumer.stop()


async def handle(consumer, *bundles):
    await consumer.accept(bundles)
    async with consumer.handling() as records:
        return [record.value for record in records]


def transact(broker, value, commit):
    producer = KafkaProducer(bootstrap_servers=broker.servers, transactional_id=broker.prefix)
    with closing(producer):
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(broker.topics.referrals, value, partition=0).get()
        producer.commit_transaction() if commit else producer.abort_transaction()


async def next_values(consumer, bundles):
    while not (values := await handle(consumer, await anext(bundles))):
        pass
    return values


def test_an_aborted_transaction_is_not_read(broker):
    transact(broker, b"aborted", commit=False)
    send(broker, b"kept")

    async def first():
        async with member(broker) as joined:
            return await next_values(*joined)

    assert run(first()) == [b"kept"]


@pytest.mark.parametrize(("commits", "end"), [([True], 2), ([False], 2), ([True, False], 4)])
def test_an_idle_group_commits_past_markers_and_aborted_records(broker, commits, end):
    for commit in commits:
        transact(broker, b"record", commit)

    async def scenario():
        async with member(broker) as (consumer, bundles):

            async def consume():
                async for bundle in bundles:
                    await handle(consumer, bundle)

            consuming = asyncio.create_task(consume())
            while await asyncio.to_thread(committed, broker) != end:
                assert not consuming.done()
            consuming.cancel()

    run(scenario())
    with closing(Cluster(broker)) as cluster:
        assert sum(cluster.ends([broker.topics.referrals]).values()) == end


def test_a_marker_is_not_committed_past_a_record_that_a_rebalance_dropped(broker):
    transact(broker, b"dropped", commit=True)

    async def scenario():
        async with member(broker) as (consumer, bundles):
            await anext(bundles)
            await consumer.on_partitions_revoked(None)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(bundles), 3)

    run(scenario())
    assert committed(broker) == 0


def test_what_failed_or_was_only_fetched_is_not_committed(broker):
    send(broker, b"handled", b"failed", b"fetched")

    async def scenario():
        async with member(broker) as (consumer, bundles):
            handled, failed, fetched = [await anext(bundles) for _ in range(3)]
            await handle(consumer, handled)
            await consumer.accept([failed])
            with pytest.raises(ZeroDivisionError):
                async with consumer.handling():
                    raise ZeroDivisionError
            with pytest.raises(RuntimeError, match="lost"):
                await handle(consumer, fetched)

    run(scenario())
    assert committed(broker) == 1


def test_nothing_is_committed_past_a_long_record_that_was_overtaken(broker):
    first, second = b"1" * 30, b"2" * 30
    send(broker, first, second, b"short")

    async def scenario():
        async with member(broker) as (consumer, bundles):
            return await handle(consumer, *[await anext(bundles) for _ in range(3)])

    assert run(scenario()) == [first, b"short"]
    assert committed(broker) == 1


def test_nothing_is_committed_past_a_lost_bundle(broker):
    send(broker, b"lost", b"next")

    async def scenario():
        async with member(broker) as (consumer, bundles):
            await anext(bundles)
            with pytest.raises(RuntimeError, match="lost"):
                await handle(consumer, await anext(bundles))

    run(scenario())
    assert committed(broker) == 0


def test_a_rebalance_waits_for_the_batch_in_hand_and_the_rest_is_delivered_once(broker):
    send(broker, b"in hand", b"ahead")

    async def scenario():
        async with member(broker) as (consumer, bundles), member(broker) as second:
            in_hand, ahead = await anext(bundles), await anext(bundles)
            await consumer.accept([in_hand])
            async with consumer.handling():
                joining = asyncio.create_task(next_values(*second))
                await asyncio.sleep(4)  # a heartbeat brings the news within 3 s
            assert await handle(consumer, ahead) == []
            staying = asyncio.create_task(next_values(consumer, bundles))
            values = await next(asyncio.as_completed([joining, staying]))
            joining.cancel()
            staying.cancel()
            return values

    assert run(scenario()) == [b"ahead"]
    assert committed(broker) == 2


def test_offsets_in_a_topic_made_again_are_taken_back(broker):
    send(broker, b"old", b"old")

    async def scenario():
        async with member(broker) as (consumer, bundles):
            await handle(consumer, await anext(bundles))
            while not await asyncio.to_thread(committed, broker):
                pass
            await handle(consumer, await anext(bundles))
            await consumer.abandon([broker.topics.referrals])

    run(scenario())
    assert committed(broker) == 0


def test_nothing_is_read_before_a_forgotten_offset_is_put_back(broker, tmp_path, monkeypatch):
    send(broker, b"answered", b"waiting")
    copy = OffsetCopy(tmp_path, ROLE, {broker.topics.referrals: "its id"})
    copy.keep({Partition(broker.topics.referrals, 0): 1})
    usual = AIOKafkaConsumer.committed

    async def slowly(client, partition):
        await asyncio.sleep(1)
        return await usual(client, partition)

    monkeypatch.setattr(AIOKafkaConsumer, "committed", slowly)

    async def first():
        async with member(broker, copy) as joined:
            return await next_values(*joined)

    assert run(first()) == [b"waiting"]
