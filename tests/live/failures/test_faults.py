import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import psutil
import pytest
import redis

from streams.kafka.topics import ROLES
from tests.live.site import Site
from tests.live.traffic import Traffic
from tests.servers import KafkaServer, RedisServer

OUTAGE_SECONDS = 60
CASE_TOPICS = ("referrals", "labels", "predictions")


@contextmanager
def frozen(processes):
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


class Outage(NamedTuple):
    site: Site
    traffic: Traffic
    kafka: KafkaServer
    redis: RedisServer
    services: list
    answered: int  # before the servers were lost
    began_at: float


@pytest.fixture(scope="module")
def outage(running, tmp_path_factory, model_folder):
    """Services that started before their servers, and then lost them in the middle of work.

    Its two tests stand apart so that those between them, on other servers, use the minute. In a
    parallel run they have a worker to themselves.
    """
    folder = tmp_path_factory.mktemp("outage")
    kafka, store = KafkaServer(folder / "kafka"), RedisServer(folder / "redis")
    with ExitStack() as servers, closing(Site(folder, kafka.address, store.url)) as site:
        traffic = Traffic(site)
        site.command("models", "add", model_folder)
        services = [site.start(role, threads=1) for role in ROLES]
        site.wait_for(lambda: all(has_waited(site.log, role, "Kafka") for role in ROLES))
        servers.enter_context(running(kafka))
        site.wait_for(lambda: has_waited(site.log, "monitor", "Redis"))
        servers.enter_context(running(store))
        site.wait_for(lambda: all(map(site.workers, ROLES)))
        traffic.send(1500)
        answered = len(site.wait_for(lambda: site.read("predictions")))
        traffic.send_drift()
        store.kill()
        kafka.stop()
        yield Outage(site, traffic, kafka, store, services, answered, time.monotonic())


def has_waited(log, role, server):
    return f"{role} streams.runtime.retry: waiting for {server}" in log


@pytest.mark.early
@pytest.mark.xdist_group("outage")
def test_services_that_start_before_kafka_and_redis_wait_for_them(outage):
    assert outage.answered > 0
    assert [service.poll() for service in outage.services] == [None] * len(ROLES)


def test_kills_at_random_moments_and_a_stop_in_a_backlog_lose_nothing(site, model_folder):
    traffic = Traffic(site)
    site.command("models", "add", model_folder)
    traffic.send(1000)
    traffic.send_drift()

    def start_at_work(role):
        earlier, process = site.workers(role), site.start(role, threads=1)
        site.wait_for(lambda: site.workers(role) - earlier, pause=0.05)
        return process

    def kill_twice(role):
        chance = random.Random(role)
        for latest in (0.2, 2.0):  # the first falls before anything can be committed
            process = start_at_work(role)
            time.sleep(chance.uniform(0, latest))
            process.kill()
        return start_at_work(role)

    with ThreadPoolExecutor(len(ROLES)) as pool:
        lives = [pool.submit(kill_twice, role) for role in ROLES]
        while not all(life.done() for life in lives):
            traffic.send(2)
            time.sleep(0.2)
        services = [life.result() for life in lives]

    site.wait_for(lambda: not traffic.unanswered)
    traffic.send(300, repeats=20)
    site.wait_for(lambda: len(traffic.unanswered) < 300, pause=0.05)
    site.stop(*services)
    assert traffic.unanswered, "the backlog was too short to be stopped in"

    for role in ROLES:
        site.start(role, threads=1)
    traffic.assert_each_is_answered_and_judged_once()
    traffic.assert_each_is_archived_once()
    traffic.assert_the_drift_has_one_id()


def test_redis_set_back_to_a_snapshot_catches_up_and_repeats_the_same_alarm(site):
    traffic, database = Traffic(site), redis.Redis.from_url(site.redis_url)
    monitor = site.start("monitor")
    traffic.send_outcomes(500, right=True)
    traffic.assert_each_is_answered_and_judged_once()
    with frozen([monitor]):
        snapshot = {key: database.dump(key) for key in database.keys(f"{site.prefix}:*")}
    traffic.send_outcomes(300, right=False)
    traffic.assert_each_is_answered_and_judged_once()
    alarms = len(site.wait_for(lambda: traffic.alarms))

    with database.pipeline() as at_once:
        at_once.delete(*database.keys(f"{site.prefix}:*"))
        for key, value in snapshot.items():
            at_once.restore(key, 0, value)
        at_once.execute()
    traffic.send_outcomes(100, right=False)
    traffic.assert_each_is_answered_and_judged_once()
    site.wait_for(lambda: len(traffic.alarms) > alarms)
    traffic.assert_the_drift_has_one_id()


@pytest.mark.early
@pytest.mark.xdist_group("outage")
def test_the_services_wait_out_a_minute_without_kafka_and_redis(outage):
    site, traffic = outage.site, outage.traffic
    time.sleep(max(0, outage.began_at + OUTAGE_SECONDS - time.monotonic()))
    outage.kafka.start()
    outage.redis.start()
    traffic.send(200)
    traffic.assert_each_is_answered_and_judged_once()
    traffic.assert_each_is_archived_once()
    traffic.assert_the_drift_has_one_id()
    assert [service.poll() for service in outage.services] == [None] * len(ROLES)

    outage.kafka.kill()
    site.stop(*outage.services)


def test_workers_that_join_freeze_die_and_leave_lose_nothing(site, model_folder):
    traffic, roles = Traffic(site), ("inference", "monitor")
    site.command("models", "add", model_folder)
    first = [site.start(role, threads=1) for role in roles]
    traffic.send(1000)
    site.wait_for(lambda: all(map(site.workers, roles)))
    second = [site.start(role, threads=1) for role in roles]
    site.wait_for(lambda: all(len(site.workers(role)) == 2 for role in roles))
    traffic.send(1000)
    traffic.send_drift()
    with frozen(first):
        traffic.assert_each_is_answered_and_judged_once()

    traffic.send(1000)
    second[0].kill()
    site.stop(second[1])
    traffic.assert_each_is_answered_and_judged_once()
    traffic.assert_the_drift_has_one_id()
    assert {record.partition for record in site.records("referrals")} == {0, 1, 2, 3}


def test_topics_made_again_and_longer_than_before_are_read_from_their_start(site, model_folder):
    traffic = Traffic(site)
    site.command("models", "add", model_folder)
    services = [site.start(role, threads=1) for role in ROLES]
    traffic.send(60)
    traffic.assert_each_is_answered_and_judged_once()

    # Held still, so that the old offsets are valid in the new topics by the time they look.
    with frozen(services):
        site.recreate_topics(*CASE_TOPICS)
        traffic.send(200)
        traffic.send_outcomes(200, right=True)
    traffic.assert_each_is_answered_and_judged_once()

    site.recreate_topics(*CASE_TOPICS)
    traffic.send(400)
    traffic.assert_each_is_answered_and_judged_once()

    site.stop(*services)
    site.recreate_topics(*CASE_TOPICS)
    traffic.send(800)
    traffic.send_outcomes(800, right=False)
    for role in ROLES:
        site.start(role, threads=1)
    traffic.assert_each_is_answered_and_judged_once()
    traffic.assert_each_is_archived_once()
    traffic.assert_the_drift_has_one_id()


def test_a_service_that_is_starting_again_still_stops_cleanly(site):
    service = site.start("retrain")
    site.wait_for(lambda: site.workers("retrain"))
    with frozen([service]):
        site.recreate_topics("labels")
    site.wait_for(lambda: "starting again" in site.log, pause=0.01)
    site.wait_for(lambda: not psutil.Process(service.pid).net_connections(), pause=0.01)
    site.stop(service)
