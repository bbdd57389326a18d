import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from kafka import KafkaConsumer, KafkaProducer
from redis import Redis

from tests.servers import KafkaServer, RedisServer, ServerError
from tests.servers.__main__ import start
from tests.servers.brokers.kafka_server import IMAGE as KAFKA_IMAGE
from tests.servers.brokers.redis_server import IMAGE as REDIS_IMAGE

ROOT = Path(__file__).parents[2]


def test_redis_is_append_only_and_never_evicts(redis_url):
    with Redis.from_url(redis_url, decode_responses=True) as client:
        assert client.config_get("appendonly") == {"appendonly": "yes"}
        assert client.config_get("maxmemory-policy") == {"maxmemory-policy": "noeviction"}


@pytest.mark.parametrize("end", [RedisServer.stop, RedisServer.kill])
def test_redis_restarts_with_its_data(own_redis, end):
    with Redis.from_url(own_redis.url) as client:
        client.set("kept", "yes")
    end(own_redis)
    assert not own_redis.answers()
    own_redis.start()
    with Redis.from_url(own_redis.url) as client:
        assert client.get("kept") == b"yes"


def test_kafka_restarts_with_its_data(own_kafka):
    producer = KafkaProducer(bootstrap_servers=own_kafka.address)
    producer.send("kept", b"yes").get(timeout=60)
    producer.close()
    own_kafka.stop()
    assert not own_kafka.answers()
    own_kafka.start()
    consumer = KafkaConsumer(
        "kept",
        bootstrap_servers=own_kafka.address,
        group_id="reader",
        auto_offset_reset="earliest",
        consumer_timeout_ms=60_000,
    )
    try:
        assert next(consumer).value == b"yes"
    finally:
        consumer.close()


def test_a_taken_port_is_named_and_nothing_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        redis = RedisServer(tmp_path / "redis")
        kafka = KafkaServer(tmp_path / "kafka", taken.getsockname()[1])
        with pytest.raises(ServerError, match=f"{kafka.address}: the port is taken"):
            start([redis, kafka])
    assert not redis.is_running()


def test_a_later_run_can_stop_a_server(own_redis):
    RedisServer(own_redis.folder).remove()
    assert not own_redis.answers()


def test_stopping_spares_a_process_that_inherited_the_id(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stranger:
        (tmp_path / "pid").write_text(str(stranger.pid))
        RedisServer(tmp_path).stop()
        stranger.communicate(b"\n")
    assert stranger.returncode == 0


@pytest.mark.parametrize(("ci", "outcome"), [("", "1 skipped"), ("true", "1 error")])
def test_a_missing_server_says_what_to_install_and_fails_only_in_ci(tmp_path, ci, outcome):
    bare = dict.fromkeys(["PATH", "HOME", "XDG_CACHE_HOME"], str(tmp_path))
    test = f"{__file__}::{test_redis_is_append_only_and_never_evicts.__name__}"
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", test],
        env=os.environ | bare | {"CI": ci, "TRIAGEWATCH_TEST_SERVERS": "local"},
        capture_output=True,
        text=True,
    )
    assert outcome in run.stdout
    assert "Install redis-server" in run.stdout


@pytest.mark.parametrize("image", [KAFKA_IMAGE, REDIS_IMAGE])
def test_compose_runs_the_versions_that_are_tested(image):
    assert f"image: {image}\n" in (ROOT / "docker-compose.yml").read_text()
