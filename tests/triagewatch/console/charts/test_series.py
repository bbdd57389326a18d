from streams.monitoring.notes.notes import Notes
from tests.streams.monitoring.rig import DAY, START, STEADY, Rig
from triagewatch.console.charts.series import ChartSeries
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


def series_of(rig):
    rig.run()
    snapshot = Snapshot(rig.now)
    snapshot.read_monitor(rig.store, Notes())
    return ChartSeries.of(snapshot)


def test_a_model_is_not_drawn_while_another_served():
    rig = Rig()
    for version, first, end in (("old", 0, 410), ("new", 410, 800), ("old", 800, 1200)):
        rig.outcomes((STEADY * 6)[first:end], first, model_version=version)
    series = series_of(rig)
    spans = [
        (series.models[line.model], *(line.x[[0, -1]] - START + DAY)) for line in series.evidence
    ]
    assert [(name, first >= 800, last <= 410) for name, first, last in spans if name == "old"] == [
        ("old", False, True),
        ("old", True, False),
    ]
    assert [mark.text for mark in series.marks] == [
        "Model new came into use",
        "Model old is back in use",
    ]


def test_models_side_by_side_have_one_line_each():
    rig = Rig()
    for version in ("one", "other"):
        rig.outcomes(STEADY * 3, model_version=version)
    assert [line.model for line in series_of(rig).shares] == [0, 1]
