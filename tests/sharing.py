"""What is made once in a run, by whichever worker needs it first."""

import shutil
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

from tests.servers import KafkaServer, RedisServer

FOLDER = pytest.StashKey[Path]()


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        config.stash[FOLDER] = Path(config.workerinput["shared_folder"])
        return
    folder = config.stash[FOLDER] = Path(tempfile.mkdtemp(prefix="triagewatch-tests-"))

    @config.add_cleanup
    def remove():
        for kind in (KafkaServer, RedisServer):
            kind(folder / kind.name).remove()
        shutil.rmtree(folder)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["shared_folder"] = str(node.config.stash[FOLDER])


@pytest.fixture(scope="session")
def once(pytestconfig):
    """`once(name, make)` returns the path that `make(path)` has filled, in any worker."""

    def made(name, make):
        path = pytestconfig.stash[FOLDER] / name
        with FileLock(path.with_suffix(".lock")):
            if not path.with_suffix(".made").exists():
                make(path)
                path.with_suffix(".made").touch()
        return path

    return made
