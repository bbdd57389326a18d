"""What every detector must do, whatever its algorithm."""

import math
import os
import struct
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import detectors
from detectors import (
    CDDM,
    HDDMA,
    RDDM,
    CaseMixDetector,
    Status,
    outcomes,
    snapshots,
)
from schemas import limits
from streams.monitoring.detector_list import DETECTORS

KINDS = [resolve_name(listed.path) for listed in DETECTORS.values()]
every_kind = pytest.mark.parametrize("kind", KINDS)


def eventful_stream():
    """Three classes, with stretches in which a share of the labels moves on by one class."""
    rng = np.random.default_rng(0)
    moved_share = np.repeat([0.0, 0.9, 0.0, 0.6, 0.0], [500, 300, 600, 300, 300])
    rows = rng.dirichlet([0.2, 0.2, 0.2], len(moved_share))
    labels = rng.multinomial(1, rows).argmax(axis=1)
    return rows, (labels + (rng.random(len(rows)) < moved_share)) % 3


ROWS, LABELS = eventful_stream()

BAD_OUTCOMES = {
    "nan": ([math.nan, 0.5, 0.5], 0),
    "none": ([None, 0.5, 0.5], 0),
    "infinite": ([math.inf, 0.0, 0.0], 0),
    "negative": ([-0.1, 0.6, 0.5], 0),
    "over one": ([1.001, 0.0, 0.0], 0),
    "sum too low": ([0.32, 0.33, 0.33], 0),
    "sum too high": ([0.34, 0.34, 0.34], 0),
    "words": (["a", "b", "c"], 0),
    "one class": ([1.0], 0),
    "no classes": ([], 0),
    "scalar": (1.0, 0),
    "matrix": ([[0.2, 0.3, 0.5]], 0),
    "label too high": ([0.2, 0.3, 0.5], 3),
    "label negative": ([0.2, 0.3, 0.5], -1),
    "label huge": ([0.2, 0.3, 0.5], 2**70),
    "label fractional": ([0.2, 0.3, 0.5], 0.5),
    "label text": ([0.2, 0.3, 0.5], "1"),
    "label missing": ([0.2, 0.3, 0.5], None),
    "label vector": ([0.2, 0.3, 0.5], [1]),
}

# The case mix detector takes no labels, and is told the number of classes.
MIXED = np.concatenate([ROWS, np.tile([0.4, 0.3, 0.3], (500, 1))])
BAD_ROWS = {name: row for name, (row, _) in BAD_OUTCOMES.items() if "label" not in name}
BAD_ROWS |= {"too few classes": [0.5, 0.5], "too many classes": [0.25] * 4}


def summary_of(comparisons):
    """Rounded, as the order in which confidences are summed moves their last digits."""
    return [
        (shifted, *(np.round([*mix.shares, mix.expected_accuracy], 9).tolist() for mix in mixes))
        for _, shifted, *mixes in comparisons
    ]


@every_kind
def test_one_by_one_equals_a_batch(kind):
    single, batched = kind(), kind()
    statuses = [single.update(row, label) for row, label in zip(ROWS, LABELS, strict=True)]
    batch = batched.update_many(ROWS, LABELS)
    assert set(statuses) == set(Status)
    assert all(isinstance(status, Status) for status in statuses)
    assert batch.dtype == np.int8
    assert batch.tolist() == statuses
    assert single.snapshot() == batched.snapshot()


@every_kind
@given(cuts=st.lists(st.integers(0, len(ROWS)), max_size=30).map(sorted))
def test_a_snapshot_and_restore_at_any_point_changes_nothing(kind, cuts):
    snapshot, parts = kind().snapshot(), []
    for rows, labels in zip(np.split(ROWS, cuts), np.split(LABELS, cuts), strict=True):
        detector = kind()
        detector.restore(snapshot)
        parts.append(detector.scan(rows, labels))
        snapshot = detector.snapshot()
    np.testing.assert_array_equal(np.hstack(parts), kind().scan(ROWS, LABELS))


@every_kind
def test_restoring_rolls_a_used_detector_back(kind):
    detector = kind()
    detector.scan(ROWS[:510], LABELS[:510])
    snapshot = detector.snapshot()
    first = detector.scan(ROWS[510:], LABELS[510:])
    detector.restore(snapshot)
    np.testing.assert_array_equal(detector.scan(ROWS[510:], LABELS[510:]), first)


@every_kind
def test_the_evidence_is_full_at_a_drift_and_only_there(kind):
    statuses, _, evidence = kind().scan(ROWS, LABELS)
    assert evidence.min() >= 0
    np.testing.assert_array_equal(evidence == 1, statuses == Status.DRIFT)
    assert evidence[statuses == Status.WARNING].mean() > evidence[statuses == Status.STABLE].mean()


@every_kind
def test_only_signals_have_a_span_and_it_lies_within_the_stream(kind):
    statuses, spans, _ = kind().scan(ROWS, LABELS)
    assert spans.dtype == np.int64
    np.testing.assert_array_equal(spans > 0, statuses != Status.STABLE)
    assert (spans <= np.arange(1, len(ROWS) + 1)).all()


@every_kind
@pytest.mark.parametrize(
    "recast",
    [
        np.ndarray.tolist,
        lambda array: tuple(array.tolist()),
        np.asfortranarray,
        lambda array: np.repeat(array, 2, axis=0)[::2],
        lambda array: np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape),
        lambda array: array.astype(np.float32 if array.ndim == 2 else np.uint8),
    ],
    ids=["list", "tuple", "fortran", "strided", "read-only", "narrow"],
)
def test_any_kind_of_sequence_gives_the_same_answers(kind, recast):
    expected = kind().update_many(ROWS, LABELS).tolist()
    rows, labels = recast(ROWS), recast(LABELS)
    assert kind().update_many(rows, labels).tolist() == expected
    assert list(map(kind().update, rows, labels, strict=False)) == expected


@every_kind
def test_reordering_the_classes_changes_nothing(kind):
    reordered = kind().scan(ROWS[:, ::-1], 2 - LABELS)
    np.testing.assert_allclose(reordered, kind().scan(ROWS, LABELS), atol=1e-9)


@every_kind
@pytest.mark.parametrize(("probabilities", "label"), BAD_OUTCOMES.values(), ids=BAD_OUTCOMES)
def test_a_bad_outcome_is_refused_and_changes_nothing(kind, probabilities, label):
    detector = kind()
    detector.scan(ROWS[:510], LABELS[:510])
    before = detector.snapshot()
    with pytest.raises(ValueError, match="must"):
        detector.update(probabilities, label)
    with pytest.raises(ValueError, match="must"):
        detector.update_many([ROWS[0], probabilities], [LABELS[0], label])
    assert detector.snapshot() == before


def test_case_mix_one_by_one_equals_a_batch():
    single, batched = CaseMixDetector(3), CaseMixDetector(3)
    comparisons = [each for row in MIXED for each in single.update_many([row])]
    assert {each.shifted for each in comparisons} == {False, True}
    assert summary_of(comparisons) == summary_of(batched.update_many(MIXED))
    assert single.expected_accuracy == pytest.approx(batched.expected_accuracy)


@given(cuts=st.lists(st.integers(0, len(MIXED)), max_size=30).map(sorted))
def test_case_mix_is_unchanged_by_a_snapshot_and_restore_at_any_point(cuts):
    snapshot, comparisons = CaseMixDetector(3).snapshot(), []
    for rows in np.split(MIXED, cuts):
        detector = CaseMixDetector(3)
        detector.restore(snapshot)
        comparisons += detector.update_many(rows)
        snapshot = detector.snapshot()
    assert summary_of(comparisons) == summary_of(CaseMixDetector(3).update_many(MIXED))


@pytest.mark.parametrize("probabilities", BAD_ROWS.values(), ids=BAD_ROWS)
def test_case_mix_refuses_a_bad_row_and_changes_nothing(probabilities):
    detector = CaseMixDetector(3)
    detector.update_many(ROWS[:510])
    before = detector.snapshot()
    for batch in ([probabilities], [*ROWS[:400], probabilities]):
        with pytest.raises(ValueError, match="must"):
            detector.update_many(batch)
    assert detector.snapshot() == before


@every_kind
@pytest.mark.parametrize(
    ("rows", "labels"),
    [(ROWS[:3], LABELS[:2]), (ROWS[:3], []), ([], [0]), (ROWS[0], 0), (ROWS[:3], LABELS[:3, None])],
)
def test_a_batch_of_the_wrong_shape_is_refused(kind, rows, labels):
    with pytest.raises(ValueError, match="shape"):
        kind().update_many(rows, labels)


def test_a_refusal_names_the_row():
    with pytest.raises(ValueError, match="row 1: the probabilities must sum to 1"):
        CDDM().update_many([[0.5, 0.5], [0.5, 0.4]], [0, 0])


def test_detectors_allow_the_rounding_that_messages_and_files_do():
    assert outcomes.SUM_SLACK_PER_CLASS == limits.ROUNDING_PER_CLASS
    assert outcomes.MAX_SUM_SLACK == limits.MAX_ROUNDING


def test_the_allowance_for_rounding_stops_at_a_tenth():
    assert CDDM().update([0.009] * 100, 0) == Status.STABLE
    with pytest.raises(ValueError, match="sum to 1"):
        CDDM().update([0.0089] * 100, 0)


@every_kind
def test_rounded_and_certain_probabilities_are_accepted_and_later_drift_is_found(kind):
    detector = kind()
    detector.update_many([[1, 0, 0], [0.0, 1.0, 0], [0.5, 0.49, 0], [0.51, 0.5, 0]], [1, 1, 0, 0])
    assert Status.DRIFT in detector.update_many(ROWS, LABELS)


@every_kind
@pytest.mark.parametrize("rows", [[], np.empty((0, 3))])
def test_an_empty_batch_changes_nothing(kind, rows):
    detector = kind()
    assert detector.update_many(rows, []).tolist() == []
    assert detector.snapshot() == kind().snapshot()


@every_kind
def test_a_foreign_damaged_or_newer_snapshot_is_refused_and_changes_nothing(kind):
    detector = kind()
    detector.scan(ROWS[:510], LABELS[:510])
    before, good = detector.snapshot(), kind().snapshot()
    refusals = [
        (b"", "not a detector's snapshot"),
        (b"x" * len(good), "not a detector's snapshot"),
        (good[:-1], "damaged"),
        (good[:-9] + bytes([good[-9] ^ 1]) + good[-8:], "damaged"),
        (good[:4] + struct.pack("<H", snapshots.VERSION + 1) + good[6:], "format"),
        *[(other().snapshot(), f"is of {other.name}") for other in KINDS if other is not kind],
    ]
    for snapshot, reason in refusals:
        with pytest.raises(ValueError, match=reason):
            detector.restore(snapshot)
    assert detector.snapshot() == before


@pytest.mark.parametrize("other", [CDDM(window=50), HDDMA(drift_alpha=1e-4), RDDM(warm_up=30)])
def test_a_snapshot_with_other_settings_is_refused(other):
    with pytest.raises(ValueError, match="other settings"):
        type(other)().restore(other.snapshot())


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (CDDM, {"window": 0}),
        (CDDM, {"drift_alpha": 0.5}),
        (HDDMA, {"warning_alpha": math.nan}),
        (RDDM, {"drift_level": 1.0}),
        (RDDM, {"warm_up": 0}),
        (RDDM, {"memory": 1000}),
    ],
)
def test_impossible_settings_are_refused(kind, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        kind(**settings)


def test_detectors_work_with_nowhere_to_write_and_load_nothing_heavy(tmp_path):
    # Root ignores permissions, so a file stands wherever numba would make a cache folder.
    package = tmp_path / "detectors"
    package.mkdir()
    for source in Path(detectors.__file__).parent.glob("*.py"):
        (package / source.name).write_bytes(source.read_bytes())
    blocker = package / "__pycache__"
    blocker.touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocker))
    script = (
        "import sys, detectors;"
        "print(detectors.HDDMA().update([1, 0], 0).name,"
        " {'torch', 'kafka', 'faust', 'redis', 'pydantic'} & set(sys.modules))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | folders, text=True
    )
    assert output == "STABLE set()\n"
