"""Waits for Kafka or Redis to come back, for room on the disk, or for a file to be mended."""

import errno
import logging
import re
import sqlite3
import ssl
from collections.abc import Callable

import redis.exceptions
from kafka.errors import KafkaError, RetriableError, UnknownBrokerIdError
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential

from streams.errors import OutageError
from streams.home.files import UnusableFileError
from streams.runtime.heartbeat import Heartbeat

LONGEST_PAUSE_SECONDS = 5
ROOM_ON_DISK = "room on the disk"
_REDIS_CANNOT_WRITE = re.compile("MISCONF|NOREPLICAS")  # its disk is full, or its replicas are down


log = logging.getLogger(__name__)


def outage_of(error: BaseException) -> str | None:
    """What to wait for, or None if waiting would not help."""
    match error:
        case redis.exceptions.AuthenticationError():  # a connection error, to redis-py
            return None
        case redis.exceptions.ConnectionError(__context__=ssl.SSLCertVerificationError()):
            return None
        case (
            RetriableError()
            | UnknownBrokerIdError()  # a partition has no leader, or its leader has just left
            | redis.exceptions.ConnectionError()
            | redis.exceptions.TimeoutError()
            | redis.exceptions.ReadOnlyError()
            | redis.exceptions.OutOfMemoryError()
            | redis.exceptions.ExecAbortError()
            | redis.exceptions.ClusterDownError()  # or a replica has lost its primary
            | redis.exceptions.AskError()  # our keys are moving, or have moved, to another server
            | redis.exceptions.TryAgainError()
        ):
            return server_behind(error)
        case redis.exceptions.ResponseError() if _REDIS_CANNOT_WRITE.search(str(error)):
            return "Redis"
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return ROOM_ON_DISK
        case sqlite3.OperationalError(sqlite_errorcode=sqlite3.SQLITE_FULL):
            return ROOM_ON_DISK
        case OutageError():
            return str(error)
        case UnusableFileError():
            return f"a file to be mended: {error}"
    return None


def server_behind(error: BaseException) -> str | None:
    if isinstance(error, redis.exceptions.RedisError):
        return "Redis"
    return "Kafka" if isinstance(error, KafkaError) else None


def retry_through_outages[Result](
    heartbeat: Heartbeat, work: Callable[..., Result], *args: object
) -> Result:
    """Repeat `work`, which must be safe to repeat, until no outage stops it."""

    def report(attempt: RetryCallState) -> None:
        if attempt.outcome and (error := attempt.outcome.exception()):
            heartbeat.wait_for(str(outage_of(error)))
            log.warning("waiting for %s (%s)", outage_of(error), type(error).__name__)

    return Retrying(
        retry=retry_if_exception(lambda error: outage_of(error) is not None),
        wait=wait_exponential(multiplier=0.25, max=LONGEST_PAUSE_SECONDS),
        before_sleep=report,
    )(work, *args)
