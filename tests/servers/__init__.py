"""Real Kafka and Redis servers: in containers where Docker runs, and otherwise as processes.

Set TRIAGEWATCH_TEST_SERVERS=local to use processes even where Docker runs.
"""

from tests.servers.brokers.kafka_server import KafkaServer
from tests.servers.brokers.redis_server import RedisServer
from tests.servers.errors import ServerError, UnavailableError

__all__ = ["KafkaServer", "RedisServer", "ServerError", "UnavailableError"]
