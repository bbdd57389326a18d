"""HDDM-A and RDDM on streams of right (0) and wrong (1) predictions. Positions count from 0."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from detectors import HDDMA, RDDM, Status

DATA = Path(os.environ.get("TRIAGEWATCH_TEST_DATA") or Path(__file__).parents[3] / "shared/data")
REFERENCE = DATA / "detector-reference.json"

both = pytest.mark.parametrize("kind", [HDDMA, RDDM])


def scan(detector, errors):
    return detector.scan(np.tile([0.9, 0.1], (len(errors), 1)), errors)


def signals(detector, errors):
    statuses = scan(detector, errors).statuses
    return {int(i): Status(statuses[i]) for i in np.flatnonzero(statuses)}


def drifts(detector, errors):
    return np.flatnonzero(scan(detector, errors).statuses == Status.DRIFT).tolist()


@both
@pytest.mark.skipif(
    not REFERENCE.exists(),
    reason="MOA's results are not here: set TRIAGEWATCH_TEST_DATA to the folder that holds "
    "detector-reference.json",
)
def test_every_drift_and_warning_matches_moa(kind):
    streams = json.loads(REFERENCE.read_text())["streams"]
    assert streams
    for stream in streams:
        statuses = scan(kind(), [int(error) for error in stream["errors"]]).statuses
        warning_edges = np.diff((statuses == Status.WARNING).astype(int), prepend=0)
        assert stream[kind.name] == {
            "drifts": np.flatnonzero(statuses == Status.DRIFT).tolist(),
            "warning_starts": np.flatnonzero(warning_edges == 1).tolist(),
        }, stream["name"]


def test_hddm_a_finds_a_second_drift_after_the_first():
    found = signals(HDDMA(), [0] * 200 + [1] * 200 + [0] * 1000 + [1] * 200)
    assert found == {203: Status.DRIFT, 1404: Status.WARNING, 1405: Status.DRIFT}


@both
def test_a_fall_in_errors_is_not_a_drift(kind):
    assert signals(kind(), [1] * 200 + [0] * 200) == {}


@both
@pytest.mark.parametrize("error", [0, 1])
def test_a_constant_stream_raises_nothing(kind, error):
    assert signals(kind(), [error] * 1000) == {}


@pytest.mark.parametrize(("kind", "position"), [(RDDM, 200), (HDDMA, 203)])
@pytest.mark.parametrize("tail", [[1] * 200, [1] * 4 + [0] * 300], ids=["lasting", "brief"])
def test_a_rise_in_errors_is_one_drift(kind, position, tail):
    assert drifts(kind(), [0] * 200 + tail) == [position]


@both
def test_the_onset_is_the_start_of_the_current_run_of_warnings(kind):
    errors = np.random.default_rng(0).random(6000) < np.repeat([0.1, 0.25, 0.5], 2000)
    statuses, spans, _ = scan(kind(), errors)
    assert spans[statuses == Status.DRIFT].max() > 1
    run = 0
    for status, span in zip(statuses, spans, strict=True):
        assert span == (0 if status == Status.STABLE else run + 1)
        run = run + 1 if status == Status.WARNING else 0


def test_rddm_turns_an_overlong_run_of_warnings_into_a_drift():
    errors = ([1] + [0] * 9) * 100 + [1] * 200
    statuses = scan(RDDM(drift_level=100, warning_limit=50), errors).statuses.tolist()
    start = statuses.index(Status.WARNING)
    assert statuses[start : start + 52] == [Status.WARNING] * 50 + [Status.DRIFT, Status.STABLE]


def test_rddm_keeps_its_old_minimum_when_it_cuts_back_a_long_stable_stretch():
    # As published, the wider s of the shorter sample then signals although nothing changed.
    errors = ([1] + [0] * 9) * 4100
    assert drifts(RDDM(), errors) == [40_000]
    assert drifts(RDDM(rebuild_at=50_000), errors) == []
