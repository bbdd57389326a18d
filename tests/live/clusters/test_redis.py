import socket
import threading
from contextlib import ExitStack, contextmanager, nullcontext, suppress

import pytest
import redis

from schemas import InputError
from streams.monitoring.state.redis_connection import RedisConnection
from tests.live.traffic import Traffic
from tests.servers.brokers.redis_nodes import RedisClusterNode, RedisNode, RedisSentinel
from tests.servers.ports import LOOPBACK
from triagewatch.settings import Settings
from triagewatch.workflows.doctor.servers import check_redis


def has_a_primary(url, prefix):
    with suppress(redis.RedisError):
        return RedisConnection(url, prefix).state()


def assert_survives(site, url, fail_over):
    site.environment["TRIAGEWATCH_REDIS"] = url
    traffic, monitor = Traffic(site), site.start("monitor")
    traffic.send_outcomes(100, right=True)
    traffic.assert_each_is_answered_and_judged_once()
    fail_over()
    site.wait_for(lambda: has_a_primary(url, site.prefix))
    traffic.send_outcomes(100, right=True)
    traffic.assert_each_is_answered_and_judged_once()
    site.stop(monitor)


@pytest.fixture
def pair(site, running, tmp_path):
    with (
        running(RedisNode(tmp_path / "primary")) as primary,
        running(RedisNode(tmp_path / "replica", "--replicaof", LOOPBACK, primary.port)) as replica,
    ):
        site.wait_for(lambda: replica.ask("INFO")["master_link_status"] == "up")
        yield primary, replica


@contextmanager
def one_address(ports):
    """As a name or a virtual IP does, it leads only new connections to the first port."""

    def copy(source, target):
        with suppress(OSError), source:
            while data := source.recv(65_536):
                target.sendall(data)

    def serve():
        with suppress(OSError):
            while near := server.accept()[0]:
                far = socket.create_connection((LOOPBACK, ports[0]))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    with socket.create_server((LOOPBACK, 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"redis://{LOOPBACK}:{server.getsockname()[1]}/0"
        server.shutdown(socket.SHUT_RDWR)


def test_the_monitor_follows_a_failover_behind_one_address(site, pair):
    primary, replica = pair
    ports = [primary.port, replica.port]

    def fail_over():
        replica.ask("REPLICAOF", "NO", "ONE")
        primary.ask("REPLICAOF", LOOPBACK, replica.port)
        ports.reverse()

    with one_address(ports) as url:
        assert_survives(site, url, fail_over)


def test_the_monitor_follows_sentinel_when_the_primary_dies(site, pair, running, tmp_path):
    primary, _ = pair
    with running(RedisSentinel(tmp_path / "sentinel", primary)) as sentinel:
        with pytest.raises(InputError, match=r"redis\+sentinel"):
            RedisConnection(f"redis://{sentinel.address}", "test").state()
        assert_survives(site, sentinel.url, primary.kill)


def test_the_monitor_follows_its_keys_in_a_cluster(site, running, tmp_path):
    with ExitStack() as stack:
        first, owner, replica = (
            stack.enter_context(running(RedisClusterNode(tmp_path / n))) for n in "abc"
        )
        slot = redis.crc.key_slot(site.prefix.encode())
        first.ask("CLUSTER", "ADDSLOTS", *(set(range(16_384)) - {slot}))
        owner.ask("CLUSTER", "ADDSLOTS", slot)
        for node in (owner, replica):
            first.ask("CLUSTER", "MEET", LOOPBACK, node.port, node.bus_port)
        site.wait_for(
            lambda: all("state:ok" in n.ask("CLUSTER", "INFO") for n in (first, owner, replica))
        )
        replica.ask("CLUSTER", "REPLICATE", owner.ask("CLUSTER", "MYID"))

        def fail_over():
            replica.ask("CLUSTER", "FAILOVER", "TAKEOVER")
            site.wait_for(lambda: owner.ask("ROLE")[0] == "slave")

        assert_survives(site, first.url, fail_over)
        assert replica.ask("EXISTS", f"{{{site.prefix}}}:state")


@pytest.mark.parametrize(
    ("policy", "result"),
    [
        ({}, "warning"),
        ({"maxmemory_policy": "noeviction"}, "ok"),
        ({"maxmemory_policy": "allkeys-lru"}, "failed"),
    ],
)
def test_an_info_that_lacks_maxmemory_is_judged_by_what_it_has(policy, result, site, monkeypatch):
    usual = redis.Redis.info

    def as_hosted(client):
        return {k: v for k, v in usual(client).items() if not k.startswith("maxmemory")} | policy

    monkeypatch.setattr(redis.Redis, "info", as_hosted)
    settings = Settings(redis=site.redis_url, prefix=site.prefix)
    assert {each.check: each.result for each in check_redis(settings)}["Redis memory"] == result
    with pytest.raises(InputError) if result == "failed" else nullcontext():
        settings.store.refuse_eviction()
