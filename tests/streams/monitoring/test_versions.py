import numpy as np
import pytest

from schemas import Scale
from schemas.limits import MAX_MODEL_VERSIONS
from streams.monitoring.drift.model import Model
from streams.monitoring.offline.log_monitor import Log, ModelLog, judge_log
from streams.monitoring.rules import MonitorRules
from tests.streams.monitoring.rig import DAY, START, STEADY, TOPICS, Rig

BROKEN = STEADY + "b" * 40


def test_a_model_that_gains_a_class_cannot_be_told_safe_until_it_is_mended(store):
    rig = Rig(store)
    rig.live(STEADY)
    rig.live("a" * 12, first=200, apart=1, probabilities={"a": 0.8, "b": 0.1, "c": 0.1})
    assert rig.answer.name == "cannot_tell"
    (warning,) = rig.read(TOPICS.drift)
    assert "a class that this model_version did not have" in warning["summary"]
    rig.live(STEADY[:100], first=300)
    assert rig.answer.name == "yes"


def test_idle_versions_make_room_and_one_with_an_incident_stays():
    rig = Rig()
    rig.live(BROKEN)
    for number in range(MAX_MODEL_VERSIONS + 50):
        rig.predict(f"stamped{number}", rig.now, model_version=f"at {number}", cancelled=True)
    counts = rig.live("a", first=500, model_version="v2")
    state = rig.store.state()
    assert (counts.dead_letters, len(state.versions.by_name)) == (0, MAX_MODEL_VERSIONS)
    assert (state.findings.of("v2").judged, len(state.open_incidents)) == (1, 1)


@pytest.mark.parametrize("batch", [7, 1000])
def test_an_outside_model_is_replaced_and_comes_back_as_in_a_file(store, batch):
    labels = BROKEN + STEADY[:100] + "b" * 10
    versions = np.repeat(["v1", "v2", "v1"], [len(BROKEN), 100, 10])
    rig, received = Rig(store), START - DAY + np.arange(len(labels))
    for number, label in enumerate(labels):
        rig.outcomes(label, first=number, model_version=versions[number])
        if number % batch == 0:
            rig.run()
    rig.run()
    live = rig.read(TOPICS.drift)
    assert [(e["level"], e["taken_over_by"]) for e in live] == [
        ("drift", None),
        ("resolved", "v2"),
        ("drift", None),
    ]

    indices, models = np.array(list(map("ab".index, labels))), []
    for name in ("v1", "v2"):
        rows = np.flatnonzero(versions == name)
        columns = (
            np.tile([0.9, 0.1], (len(rows), 1)),
            indices[rows],
            np.zeros((len(rows), 0), np.int16),
        )
        models.append(ModelLog(Model(name, Scale.of("ab"), None, []), rows, *columns))
    log = Log(list(map(str, range(len(labels)))), received, None, models, rows[:0])
    filed, _ = judge_log(log, MonitorRules())
    assert [event.event_id for event in filed] == [event["event_id"] for event in live]


def test_a_model_that_runs_beside_another_is_not_replaced_by_a_quiet_weekend():
    rig = Rig()
    rig.live(BROKEN)
    for number in range(1000, 1030, 2):
        rig.live("a", first=number, model_version="v2")
        rig.live("b", first=number + 1)
    rig.live(STEADY, first=2000, apart=3 * DAY / 200, model_version="v2")
    assert rig.answer.name == "no"
    rig.live(STEADY, first=3000, apart=5 * DAY / 200, model_version="v2")
    assert rig.answer.name == "yes"


def test_a_busy_model_does_not_hide_that_another_has_no_labels():
    rig = Rig()
    for day in range(30):
        rig.live(STEADY[:30] if day < 20 else " " * 10, 100 * day, DAY / 80, model_version="v2")
        rig.live(STEADY[:60], first=100 * day + 30, apart=DAY / 80)
    assert rig.answer.name == "cannot_tell"
    assert "model v2" in rig.answer.reasons[0].text


def test_versions_too_short_lived_to_check_are_no_plain_yes():
    rig = Rig()
    rig.live(STEADY)
    for number in range(200, 260, 3):
        rig.live("b", first=number, model_version=f"at {number}")
        rig.live("aa", first=number + 1)
    assert rig.answer.name == "with_care"
