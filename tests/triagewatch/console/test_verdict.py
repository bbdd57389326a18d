import pytest

from streams.monitoring.history.model_history import ModelHistory
from tests.streams.monitoring.rig import DAY, START, TOPICS, Rig
from triagewatch.console.chart_series import ChartSeries
from triagewatch.console.snapshot import Pipeline, Snapshot
from triagewatch.console.verdict import verdict_on

STEADY = "aaaaaaaaab" * 20


def snapshot_after(labels, later=0, **pipeline):
    rig = Rig()
    rig.outcomes(labels)
    rig.run()
    snapshot = Snapshot(rig.now + later, pipeline=Pipeline(**pipeline))
    snapshot.read_monitor(rig.store)
    return snapshot


def test_a_fresh_steady_model_is_the_only_one_called_safe():
    assert verdict_on(snapshot_after(STEADY)).tone == "good"
    assert verdict_on(snapshot_after(STEADY + "b" * 50)).tone == "bad"
    assert verdict_on(snapshot_after(STEADY + "b" * 50, later=DAY)).tone == "bad"


@pytest.mark.parametrize(
    ("labels", "circumstances", "cause"),
    [
        ("", {}, "never run"),
        (STEADY[:50], {}, "50 decisions"),
        (STEADY, {"later": 600}, "silent for 10 minutes"),
        (STEADY, {"lags": {"monitor": 5000}}, "behind"),
        (STEADY, {"fault": "Kafka is down."}, "Kafka is down"),
    ],
)
def test_missing_or_stale_data_says_so(labels, circumstances, cause):
    verdict = verdict_on(snapshot_after(labels, **circumstances))
    assert verdict.tone == "unknown"
    assert cause in " ".join(verdict.reasons + verdict.doubts)


def test_a_running_monitor_with_only_old_outcomes_cannot_tell():
    snapshot = snapshot_after(STEADY, later=30 * DAY)
    snapshot.state.stepped_at = snapshot.at
    assert verdict_on(snapshot).reasons == [
        "The newest referral that has been checked is a month old."
    ]


def test_a_dossier_is_the_same_however_the_outcomes_are_batched():
    labels, piecemeal = STEADY + "b" * 50, Rig()
    for first in range(0, len(labels), 3):
        piecemeal.outcomes(labels[first : first + 3], first)
        piecemeal.run()
    (whole,), (pieces,) = (
        snapshot_after(labels).chronicles["v1"].dossiers,
        piecemeal.store.chronicle("v1").dossiers,
    )
    assert (pieces.surprises, pieces.after.confusion) == (whole.surprises, whole.after.confusion)
    assert whole.before.overall.outcomes + whole.after.overall.outcomes == len(labels)


def test_an_erased_referral_leaves_the_chronicle():
    rig = Rig()
    rig.outcomes(STEADY + "b" * 50)
    rig.run()

    def ids(chronicle: ModelHistory):
        surprises = [each.referral_id for each in chronicle.dossiers[0].surprises]
        return [*surprises, *chronicle.overridden_ids.values()]

    erased = ids(rig.store.chronicle("v1"))[0]
    rig.send(TOPICS.erasures, {"referral_id": erased})
    rig.run()
    assert erased not in ids(rig.store.chronicle("v1"))


def test_a_live_model_that_nothing_serves_is_not_called_safe():
    snapshot = snapshot_after(STEADY, stopped=["inference"])
    assert verdict_on(snapshot).tone == "good"  # an outside model needs no inference of ours
    snapshot.audit_log.promote("v1", "someone")
    assert verdict_on(snapshot).tone == "caution"


def test_after_a_rollback_the_latest_stretch_is_of_the_model_that_is_back():
    rig = Rig()
    for turn, version in enumerate(("old", "new", "old")):
        rig.outcomes(STEADY, turn * len(STEADY), model_version=version)
    rig.run()
    snapshot = Snapshot(rig.now)
    snapshot.read_monitor(rig.store)
    (line,) = ChartSeries.of(snapshot, len(STEADY)).shares
    assert line.x[0] > START - DAY + 2 * len(STEADY)
