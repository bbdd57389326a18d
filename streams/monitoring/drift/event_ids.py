"""Ids for drift events."""

from xxhash import xxh3_128_hexdigest


def stable_id(*parts: object) -> str:
    """Made from what happened, so that an event raised again after a crash has the same id."""
    return xxh3_128_hexdigest("\0".join(map(str, parts)).encode())[:20]
