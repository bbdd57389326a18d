import os
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import KafkaServer, RedisServer, UnavailableError, programs

pytest_plugins = ["tests.browser", "tests.models", "tests.triagewatch.cli"]

# The same examples on every run, and no time limits: a first call may compile or load a model.
settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


def unavailable(name, error):
    reason = f"This test needs {name}. {error}"
    if os.environ.get("CI", "").lower() in {"true", "1"}:
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def chromium():
    try:
        return programs.chromium()
    except UnavailableError as error:
        unavailable("Chromium", error)


@contextmanager
def running(server):
    with ExitStack() as stack:
        try:
            stack.enter_context(server)
        except UnavailableError as error:
            unavailable(server.name, error)
        yield server


@pytest.fixture(scope="session")
def kafka_address(tmp_path_factory):
    """The host:port of a broker that all tests share, so each needs its own topic prefix."""
    with running(KafkaServer(tmp_path_factory.mktemp("kafka"))) as server:
        yield server.address


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """The URL of a Redis that all tests share, so each needs its own key prefix."""
    with running(RedisServer(tmp_path_factory.mktemp("redis"))) as server:
        yield server.url


@pytest.fixture
def own_kafka(tmp_path):
    """A broker that one test may stop, kill and start again."""
    with running(KafkaServer(tmp_path / "kafka")) as server:
        yield server


@pytest.fixture
def own_redis(tmp_path):
    """A Redis that one test may stop, kill and start again."""
    with running(RedisServer(tmp_path / "redis")) as server:
        yield server
