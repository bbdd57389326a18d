"""Waits for Kafka or Redis to come back."""

import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import redis.exceptions
from kafka.errors import KafkaError, RetriableError
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential

LONGEST_PAUSE_SECONDS = 5

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

log = logging.getLogger(__name__)


def is_outage(error: BaseException) -> bool:
    # A wrong password is a connection error to redis-py, but waiting does not mend it.
    if isinstance(error, redis.exceptions.AuthenticationError):
        return False
    return isinstance(
        error,
        RetriableError
        | redis.exceptions.ConnectionError
        | redis.exceptions.TimeoutError
        | redis.exceptions.ReadOnlyError
        | redis.exceptions.OutOfMemoryError,
    )


def server_behind(error: BaseException) -> str | None:
    if isinstance(error, redis.exceptions.RedisError):
        return "Redis"
    return "Kafka" if isinstance(error, KafkaError) else None


def outlast_outages(
    work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Repeat `work`, which must be safe to repeat, until no outage stops it."""
    return Retrying(
        retry=retry_if_exception(is_outage),
        wait=wait_exponential(multiplier=0.25, max=LONGEST_PAUSE_SECONDS),
        before_sleep=_report,
    )(work, *args, **kwargs)


def _report(attempt: RetryCallState) -> None:
    if attempt.outcome and (error := attempt.outcome.exception()):
        log.warning("waiting for %s (%s)", server_behind(error), type(error).__name__)
