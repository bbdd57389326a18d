import os
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import KafkaServer, RedisServer, UnavailableError, programs

pytest_plugins = [
    "tests.browser",
    "tests.models",
    "tests.scheduling",
    "tests.sharing",
    "tests.triagewatch.cli",
]

# Tests run side by side, so a thread that spins while it waits takes a core from another test.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# No test's Kafka lives long enough to repay Java's optimising compiler. A benchmark's does.
os.environ.setdefault("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1")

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


def program(name, find):
    try:
        return find()
    except UnavailableError as error:
        unavailable(name, error)


@pytest.fixture(scope="session")
def chromium():
    return program("Chromium", programs.chromium)


@pytest.fixture(scope="session")
def nginx():
    return program("nginx", programs.nginx)


@pytest.fixture(scope="session")
def systemd_analyze():
    return program("systemd", programs.systemd_analyze)


def start(server):
    try:
        server.__enter__()
    except UnavailableError as error:
        unavailable(server.name, error)


@pytest.fixture(scope="session")
def running():
    """`with running(server)` is how a test or fixture gets a server. It marks them `server`."""

    @contextmanager
    def run(server):
        start(server)
        with ExitStack() as stack:
            stack.push(server)
            yield server

    return run


@pytest.fixture(scope="session")
def shared_server(once):
    """One server of a kind for all workers. It is removed when the run ends."""

    def get(kind):
        def launch(folder):
            server = kind(folder)
            start(server)
            (folder / "port").write_text(str(server.port))

        folder = once(kind.name, launch)
        return kind(folder, int((folder / "port").read_text()))

    return get


@pytest.fixture(scope="session")
def kafka_address(shared_server):
    """The host:port of a broker that all tests share, so each needs its own topic prefix."""
    return shared_server(KafkaServer).address


@pytest.fixture(scope="session")
def redis_url(shared_server):
    """The URL of a Redis that all tests share, so each needs its own key prefix."""
    return shared_server(RedisServer).url


@pytest.fixture
def own_kafka(running, tmp_path):
    """A broker that one test may stop, kill and start again."""
    with running(KafkaServer(tmp_path / "kafka")) as server:
        yield server


@pytest.fixture
def own_redis(running, tmp_path):
    """A Redis that one test may stop, kill and start again."""
    with running(RedisServer(tmp_path / "redis")) as server:
        yield server
