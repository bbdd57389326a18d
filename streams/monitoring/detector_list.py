"""The detectors that the monitor runs. Reading the list loads none of them, which is slow."""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from detectors import Detector


class ListedDetector(NamedTuple):
    path: str
    title: str
    meaning: str


DETECTORS = {
    "betting": ListedDetector(
        "detectors:BettingDetector",
        "Override check (betting)",
        "Keeps a score that grows while clinicians overrule the model more than it expected",
    ),
    "cddm": ListedDetector(
        "detectors:CDDM", "Error check (CDDM)", "More errors than the model's confidence predicts"
    ),
    "hddm_a": ListedDetector(
        "detectors:HDDMA", "Rising errors (HDDM-A)", "A rise in errors, for any reason"
    ),
    "rddm": ListedDetector(
        "detectors:RDDM", "Errors above their best (RDDM)", "Errors above their lowest level so far"
    ),
}
_class_at = cache(resolve_name)


def new_detectors(tuned: Detector) -> list[Detector]:
    """One of each, with default settings unless it is the one that is `tuned`."""
    return [tuned if n == tuned.name else _class_at(d.path)() for n, d in DETECTORS.items()]
