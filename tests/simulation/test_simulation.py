"""A few seeds, and proof that the simulation can fail. `make simulate` runs hundreds."""

import math
from itertools import count, islice

import numpy as np
import pytest

from streams.monitoring import answer, judging
from streams.monitoring.drift import missing_labels
from streams.monitoring.incidents import resolution
from streams.monitoring.join import label_wait, placing, queue
from streams.monitoring.join.inference_progress import InferenceProgress
from tests.simulation.hospital import HABITS, Hospital
from tests.simulation.properties import Findings, simulate


def seeds_where(condition, how_many):
    hospitals = (each for each in map(Hospital, count()) if each.volume <= 50 and condition(each))
    return [hospital.seed for hospital in islice(hospitals, how_many)]


@pytest.mark.parametrize("habit", HABITS)
def test_the_properties_hold(habit):
    (seed,) = seeds_where(lambda hospital: hospital.habit == habit, 1)
    assert simulate(seed).all_breaches == []


@pytest.mark.parametrize("seed", [2355, 3319])
def test_hospitals_that_once_had_an_incident_resolved_too_soon(seed):
    assert simulate(seed).all_breaches == []


def changes(hospital):
    return math.isfinite(hospital.changed_at) and hospital.volume == 50


def only_the_labelled(rows, labels, habit):
    return np.int8(labels != missing_labels.UNLABELLED), np.zeros(len(labels), bool), habit


def takes_inference_to_be_done(progress, *_):
    progress.answered_to = math.inf


# What to break, the hospitals that can show it, and the breach.
FAULTS = {
    "waiting too long for labels": (
        [(label_wait, "WAIT_MARGIN", 100)],
        lambda h: changes(h) and h.habit == "a few slow or missing",
        "unnoticed",
    ),
    "never going stale": (
        [(answer, "QUIET_SPELL", math.inf), (answer, "OLD_EVIDENCE", math.inf)],
        lambda h: changes(h) and h.when("feed stops") < h.changed_at,
        "unnoticed",
    ),
    "judging only the labelled": (
        [(judging, "uses_of", only_the_labelled)],
        lambda h: h.habit == "only overrides" and math.isinf(h.changed_at),
        "steady",
    ),
    "resolving on little evidence": (
        [(resolution, "EVIDENCE_NEEDED", 1.0), (resolution, "LEAST_EVIDENCE", 1.0)],
        changes,
        "resolved",
    ),
    "not waiting for inference": (
        [(InferenceProgress, "observe", takes_inference_to_be_done)],
        lambda h: changes(h) and h.partitions > 1 and h.during("inference stopped", h.changed_at),
        "file",
    ),
    "believing a mistyped year": (
        [
            (placing, "_beside", lambda _, received_at: received_at),
            (queue.Entry, "is_misdated", False),
        ],
        lambda h: "mistyped year" in h.mishaps,
        "chart",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, monkeypatch):
    (patches, condition, breach), found = FAULTS[fault], Findings()
    for patch in patches:
        monkeypatch.setattr(*patch)
    for seed in seeds_where(condition, 10):
        found += simulate(seed)
        if any(each.startswith(breach) for each in found.all_breaches):
            return
    pytest.fail(f"ten hospitals showed only {found.all_breaches}")
