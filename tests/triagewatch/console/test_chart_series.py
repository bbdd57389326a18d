from streams.monitoring.notes.notes import Notes
from tests.streams.monitoring.rig import DAY, START, STEADY, Rig
from triagewatch.console.chart_series import ChartSeries
from triagewatch.console.snapshot import Snapshot


def test_after_a_rollback_the_latest_stretch_is_of_the_model_that_is_back():
    rig = Rig()
    for turn, version in enumerate(("old", "new", "old")):
        rig.outcomes(STEADY, turn * len(STEADY), model_version=version)
    rig.run()
    snapshot = Snapshot(rig.now)
    snapshot.read_monitor(rig.store, Notes())
    (line,) = ChartSeries.of(snapshot, len(STEADY)).shares
    assert line.x[0] > START - DAY + 2 * len(STEADY)
