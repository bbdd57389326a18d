"""Reads what an earlier release left in Redis. Each value is upgraded when it is next written."""

import math
import time
from array import array
from collections.abc import Callable
from itertools import accumulate

from msgspec import Raw, Struct
from msgspec.msgpack import decode, encode

from streams.monitoring.join.label_wait import WAITS
from streams.times import CLOCK_SKEW_SECONDS

STATE_FORMAT = 2

# Format 1 stored columns by their place.
_OUTCOME_COLUMNS = "probabilities", "labels", "received_at", "unjudged", "groups"
_TIMELINE_SUMS = "outcomes", "right", "expected_right", "under", "expected_under"
_TIMELINE_COLUMNS = *_TIMELINE_SUMS, "received_at", "betting", "cddm", "hddm_a", "rddm"
_JUDGED_COUNTS = "judged", "errors", "under_triaged", "under_triaged_by_two_or_more"


class _Unversioned(Struct):
    format: int = 1


class _Incidents(Struct):
    recent: dict[str, Raw] | list[Raw]


class _Memory(Struct):
    incidents: _Incidents


def upgraded_state(stored: bytes, read: Callable[[str, str], bytes | None]) -> bytes:
    """From format 1. `read` takes a key's name and a model's version."""
    old, findings = decode(stored), {}
    for name, version in old["versions"].items():
        own = findings[name] = {"judged": version["judged"], "health": version["vitals"]}
        own["unlabelled"] = old["counts"]["passed_unlabelled"]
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
            # Format 1 did not know whether models took turns, so they are taken to have done.
            version |= {"last_turn": -1, "last_turn_at": own["checked_to"], "returns": 2**31}
        version["is_ours"] = version["retired"]
    delays, checked_to = old["patience"], [own.get("checked_to") for own in findings.values()]
    delays["delays"] += [0.0] * (len(WAITS) - len(delays["delays"]))
    watermark = old["arrivals"] | {"frontier": max(filter(None, checked_to), default=-math.inf)}
    old["notices"]["open"].pop("first_labels", None)  # the answer now says as much
    counts, versions = old["counts"], {"by_name": old["versions"], "latest": old["latest_version"]}
    counts["overrides"] = counts["errors"]
    parts = {
        "dead_letters": counts.pop("dead_letters"),
        "findings": {"by_version": findings, "counts": {n: counts.pop(n) for n in _JUDGED_COUNTS}},
        "join": old | {"delays": delays | {"heard_to": delays["faded_at"]}, "watermark": watermark},
        "versions": versions | {"last_step": old["last_model_step"]},
        "label_health": old["supply"] | {"warnings": old["notices"]},
    }
    return encode(old | parts)


def upgraded_incident(stored: bytes) -> bytes:
    """Its resolution test used to hold the one group that it could have."""
    old = decode(stored)
    group = old["resolution"].get("group")
    return encode(old | {"cohort": [[group], []]}) if group else stored


def upgraded_memory(stored: bytes, read_history: Callable[[], bytes | None]) -> bytes:
    """The ids of recent referrals used to be in the history, if they were overridden."""
    columns = decode(stored, type=_Memory).incidents.recent
    if isinstance(columns, dict) and "referral_ids" in columns:
        return stored
    old, history = decode(stored), read_history()
    recent, judged = old["incidents"]["recent"], old["incidents"]["judged"]
    if not isinstance(recent, dict):
        recent = dict(zip(_OUTCOME_COLUMNS, recent, strict=True))
    shape, known = recent["labels"][0], decode(history).get("overridden_ids", {}) if history else {}
    ids = [known.get(position, "") for position in range(judged - shape[0] + 1, judged + 1)]
    old["incidents"]["recent"] = recent | {"referral_ids": (shape, encode(ids))}
    return encode(old)


def upgraded_history(stored: bytes) -> bytes:
    if decode(stored, type=_Unversioned).format > 1:
        return stored
    old = decode(stored)
    bins, step = array("d", old["bins"]), len(_TIMELINE_COLUMNS)
    columns = {name: bins[place::step].tobytes() for place, name in enumerate(_TIMELINE_COLUMNS)}
    # A mistyped year was drawn as it stood, and a late referral turned the chart back.
    limit, times = time.time() + CLOCK_SKEW_SECONDS, array("d", columns["received_at"])
    believed = [at for at in times if at <= limit] or [math.nan]
    in_order = accumulate((at if at <= limit else believed[0] for at in times), max)
    columns["received_at"] = array("d", in_order).tobytes()
    return encode(old | {"columns": columns, "incidents": old["dossiers"]})
