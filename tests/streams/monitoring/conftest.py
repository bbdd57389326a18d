import uuid

import pytest

from streams.monitoring.state.redis_connection import RedisConnection
from streams.monitoring.state.redis_store import RedisStore
from streams.monitoring.state.store import MemoryStore


@pytest.fixture(params=["memory", "redis"])
def store(request):
    """Whatever the monitor does, it does with both stores."""
    if request.param == "memory":
        return MemoryStore()
    return RedisStore(RedisConnection(request.getfixturevalue("redis_url"), uuid.uuid4().hex))
