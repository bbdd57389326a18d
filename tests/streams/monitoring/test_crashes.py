import random
import uuid
from contextlib import suppress

import msgspec
import pytest
import redis
from hypothesis import given
from hypothesis import strategies as st

from schemas import InputError
from streams.kafka.topics import Partition, ranges_of
from streams.monitoring.monitor import Monitor, PartitionEnds, erase_from_store
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.redis_connection import RedisConnection
from streams.monitoring.state.redis_store import RedisStore
from streams.monitoring.state.store import MemoryStore
from tests.streams.monitoring.rig import AN_HOUR, STEADY, TOPICS, Rig

LABELS = "a" * 40 + "b" * 40


class Crash(Exception):  # noqa: N818
    pass


def crashing(work, chance):
    """Crash just before or just after `work`, now and then."""

    def risky(*arguments):
        if chance.random() < 0.15:
            raise Crash
        result = work(*arguments)
        if chance.random() < 0.15:
            raise Crash
        return result

    return risky


def distinct_events(rig):
    events = rig.read(TOPICS.drift) + rig.read(TOPICS.drift_signals)
    return {(e["event_id"], e["position"], e["summary"]) for e in events}


@given(st.integers())
def test_any_order_duplication_and_crash_gives_the_same_counts_and_events(seed):
    calm = Rig()
    calm.outcomes(LABELS)
    expected = calm.run()

    chance, store = random.Random(seed), MemoryStore()
    store.commit = crashing(store.commit, chance)
    rig = Rig(store)
    rig.monitor = Monitor(store, MonitorRules(), TOPICS, crashing(rig.publish, chance))
    sends = [(rig.predict, n) for n in range(80)] + [(rig.label, *x) for x in enumerate(LABELS)]
    sends += chance.sample(sends, 30)
    for send, *arguments in chance.sample(sends, len(sends)):
        send(*arguments, partition=chance.randrange(3))
    for _ in range(40):
        log = chance.choice(list(rig.logs.values()))
        start = chance.randrange(len(log))
        with suppress(Crash):
            rig.deliver(log[start : start + chance.randrange(20)])
    counts = None
    while counts is None:
        with suppress(Crash):
            counts = rig.run()

    assert counts == expected
    assert distinct_events(rig) == distinct_events(calm) != set()


def test_a_monitor_that_wakes_after_it_was_replaced_counts_nothing_twice(store):
    rig = Rig(store)
    rig.outcomes(LABELS)
    commit = store.commit

    def freeze_then_commit(changes):
        store.commit = commit
        rig.run()  # its replacement does the same work
        return commit(changes)

    store.commit = freeze_then_commit
    counts = rig.run()
    assert (counts.predictions, counts.judged, counts.errors) == (80, 80, 40)
    assert len(rig.read(TOPICS.drift)) == 1


@pytest.mark.parametrize("failing", [0, 4], ids=["first", "fifth"])
@pytest.mark.parametrize("written", [False, True], ids=["write lost", "reply lost"])
def test_all_nine_records_are_processed_when_redis_fails_on_one(store, failing, written):
    rig, commit = Rig(store), store.commit

    def fail_once(changes):
        store.commit = commit
        if written:
            commit(changes)
        raise redis.ConnectionError

    for referral in range(9):
        rig.label(referral, "ab"[referral % 2])
    rig.run()
    for referral in range(9):
        rig.predict(referral)
        batch = rig.logs[Partition(TOPICS.predictions, 0)][-1:]
        if referral == failing:
            store.commit = fail_once
            with pytest.raises(redis.ConnectionError):  # so the agent tries the batch again
                rig.deliver(batch)
        rig.deliver(batch)
    rig.now += 10
    rig.deliver([])  # `run` would deliver everything again, and hide a loss
    counts = store.state().counts
    assert (counts.predictions, counts.judged, counts.errors) == (9, 9, 4)


def test_a_recreated_topic_is_read_from_its_start(store):
    rig, labels = Rig(store), Partition(TOPICS.labels, 0)
    rig.outcomes("aaa")
    rig.predict(3)
    rig.run()
    rig.logs[labels] = []
    rig.label(3, "a")
    ends_seen = PartitionEnds(rig.now, {labels: 1}, shrunk={labels: 3})
    rig.monitor.step(ranges_of(rig.logs[labels]), ends_seen, rig.now)
    assert rig.run().judged == 4


def test_a_redis_that_may_evict_is_refused(own_redis):
    store = RedisStore(RedisConnection(own_redis.url, "test"))
    store.refuse_eviction()
    redis.Redis.from_url(own_redis.url).config_set(
        "maxmemory", "100mb", "maxmemory-policy", "allkeys-lru"
    )
    with pytest.raises(InputError, match="noeviction"):
        store.refuse_eviction()


def test_state_from_a_newer_release_is_refused(redis_url):
    redis.Redis.from_url(redis_url).hset("newer:state", mapping={"format": 99, "state": b"?"})
    with pytest.raises(InputError, match="newer"):
        RedisStore(RedisConnection(redis_url, "newer")).state()


@pytest.mark.parametrize("key", ["state", "entries", "queue", "expiry", "watches", "chronicles"])
def test_a_lost_redis_key_is_noticed_and_the_state_rebuilt(redis_url, key):
    link = RedisConnection(redis_url, uuid.uuid4().hex)
    rig = Rig(RedisStore(link))
    counts, incidents = rig.live(STEADY + "b" * 40 + " a"), rig.store.state().open_incidents
    assert link.client.delete(f"{link.prefix}:{key}")
    assert rig.answer.name == "cannot_tell"
    assert rig.run() == counts
    assert [each.event_id for each in rig.store.state().open_incidents] == [incidents[0].event_id]


def test_an_erasure_lets_no_waiting_referral_out(store):
    rig = Rig(store, label_wait=30 * 24 * AN_HOUR)
    counts = rig.live(STEADY + " " * 30 + "a" * 100)
    erase_from_store(store, ["r3", "r329"])
    assert store.state().counts == msgspec.structs.replace(counts, erased=2, waiting=129)
    assert store.entries(["r3", "r329"]) == [None, None]
