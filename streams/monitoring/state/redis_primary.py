"""Finds the Redis server that takes writes: a lone one, or one of a Cluster or behind Sentinel."""

from contextlib import suppress
from itertools import batched
from typing import Any
from urllib.parse import urlsplit

from redis import ConnectionError as RedisConnectionError
from redis import Redis, RedisCluster, RedisError, ResponseError, Sentinel
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.exceptions import RedisClusterException
from redis.retry import Retry

from schemas import InputError

TIMEOUT_SECONDS = 10
SENTINEL_SCHEME = "+sentinel"
_ONE_TRY = {  # a service repeats its whole step
    "socket_timeout": TIMEOUT_SECONDS,
    "socket_connect_timeout": TIMEOUT_SECONDS,
    "retry": Retry(NoBackoff(), 0),
}


class PrimaryFinder:
    def __init__(self, url: str, prefix: str, sentinel_password: str | None, **access: str) -> None:
        parts = urlsplit(url)
        login, at, hosts = parts.netloc.rpartition("@")
        scheme, has_sentinel, _ = parts.scheme.partition(SENTINEL_SCHEME)
        name, _, database = parts.path.removeprefix("/").partition("/")
        path = f"/{database}" if has_sentinel else parts.path
        self._urls = [
            f"{scheme}://{login}{at}{host}{path}?{parts.query}" for host in hosts.split(",")
        ]
        self._group, self._sentinel_password = name if has_sentinel else None, sentinel_password
        self._prefix, self._access = prefix, _ONE_TRY | access
        self._nodes: list[ClusterNode] = []  # so that the one that we were given may fail

    def connect(self) -> tuple[Redis, str]:
        """And what starts every key. In a Cluster its braces put them all on one server."""
        if self._group is not None:
            return self._behind_sentinel(self._group), self._prefix
        if not (self._urls[1:] or self._nodes):
            client = Redis.from_url(self._urls[0], **self._access)
            if not _is_in_a_cluster(client):
                return client, self._prefix
            client.close()
        tag = f"{{{self._prefix}}}"
        return self._in_the_cluster(tag), tag

    def _behind_sentinel(self, group: str) -> Redis:
        addresses, options = self._addresses_and_options()
        own = {k: v for k, v in options.items() if k not in ("db", "username", "password")}
        sentinels = Sentinel(addresses, sentinel_kwargs=own | {"password": self._sentinel_password})
        try:
            host, port = sentinels.discover_master(group)
        finally:
            for each in sentinels.sentinels:
                each.close()
        return Redis(host, port, **options)

    def _in_the_cluster(self, tag: str) -> Redis:
        addresses, options = self._addresses_and_options()
        if options.pop("db", 0):
            raise InputError("setting redis: a Cluster has only database 0")
        known = [*self._nodes, *(ClusterNode(*each) for each in addresses)]
        try:
            with RedisCluster(
                startup_nodes=known, require_full_coverage=False, **options
            ) as cluster:
                owner = cluster.get_node_from_key(tag)
                self._nodes = [ClusterNode(each.host, each.port) for each in cluster.get_nodes()]
        except (RedisClusterException, IndexError) as error:  # the second, while it has no slots
            if isinstance(cause := error.__cause__, RedisError):
                raise cause from None
            raise RedisConnectionError("the Cluster has no server for our keys") from None
        return Redis(owner.host, owner.port, **options)

    def _addresses_and_options(self) -> tuple[list[tuple[str, int]], dict[str, Any]]:
        parsed = [parse_url(url) for url in self._urls]
        usual_port = 6379 if self._group is None else 26379
        addresses = [(each.pop("host"), each.pop("port", usual_port)) for each in parsed]
        options = self._access | parsed[0]
        is_secured = options.pop("connection_class", None) is not None
        return addresses, options | {"ssl": is_secured}


def _is_in_a_cluster(client: Redis) -> bool:
    """Any user may send HELLO, where INFO and CLUSTER are often barred."""
    mode = None
    with suppress(ResponseError):
        said = client.execute_command("HELLO")
        mode = dict(said if isinstance(said, dict) else batched(said, 2, strict=True)).get(b"mode")
    if mode == b"sentinel":
        raise InputError(
            "setting redis: that is a Sentinel; write it as in redis+sentinel://host:26379/NAME"
        )
    return mode == b"cluster"
