"""Reads what an earlier release left in Redis. Each value is upgraded when it is next written."""

from array import array
from collections.abc import Callable

from msgspec import Struct
from msgspec.msgpack import decode, encode

STATE_FORMAT = 2

# Format 1 stored columns by their place.
_OUTCOME_COLUMNS = "probabilities", "labels", "received_at", "unjudged", "groups"
_TIMELINE_SUMS = "outcomes", "right", "expected_right", "under", "expected_under"
_TIMELINE_COLUMNS = *_TIMELINE_SUMS, "received_at", "betting", "cddm", "hddm_a", "rddm"
_JUDGED_COUNTS = "judged", "errors", "under_triaged", "under_triaged_by_two_or_more"


class _Unversioned(Struct):
    format: int = 1


def upgraded_state(stored: bytes, read: Callable[[str, str], bytes | None]) -> bytes:
    """From format 1. `read` takes a key's name and a model's version."""
    old, findings = decode(stored), {}
    for name, version in old["versions"].items():
        own = findings[name] = {"judged": version["judged"], "health": version["vitals"]}
        own["health"]["warnings"] = version["vitals"]["notices"]
        if memory := version["incidents"] and read("watches", name):
            own["incidents"] = {
                each["id"]: {
                    "opening": version["incidents"][each["id"]],
                    "progress": encode(each | {"resolution": each["reversion"]}),
                }
                for each in decode(memory)["incidents"]["incidents"]
            }
        if history := version["judged"] and read("chronicles", name):
            times = decode(upgraded_history(history))["columns"]["received_at"]
            own["checked_to"] = array("d", times)[-1]
    counts, versions = old["counts"], {"by_name": old["versions"], "latest": old["latest_version"]}
    parts = {
        "dead_letters": counts.pop("dead_letters"),
        "findings": {"by_version": findings, "counts": {n: counts.pop(n) for n in _JUDGED_COUNTS}},
        "join": old | {"delays": old["patience"]},
        "versions": versions | {"last_step": old["last_model_step"]},
        "label_health": old["supply"] | {"warnings": old["notices"]},
    }
    return encode(old | parts)


def upgraded_memory(stored: bytes) -> bytes:
    if decode(stored, type=_Unversioned).format > 1:
        return stored
    old = decode(stored)
    old["incidents"]["recent"] = dict(
        zip(_OUTCOME_COLUMNS, old["incidents"]["recent"], strict=True)
    )
    return encode(old)


def upgraded_history(stored: bytes) -> bytes:
    if decode(stored, type=_Unversioned).format > 1:
        return stored
    old = decode(stored)
    bins, step = array("d", old["bins"]), len(_TIMELINE_COLUMNS)
    columns = {name: bins[place::step].tobytes() for place, name in enumerate(_TIMELINE_COLUMNS)}
    return encode(old | {"columns": columns, "incidents": old["dossiers"]})
