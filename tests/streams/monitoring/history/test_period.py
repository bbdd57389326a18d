from streams.monitoring.history.misses import Misses
from streams.monitoring.history.period import count_period
from streams.monitoring.notes.notes import Notes
from streams.monitoring.rules import MonitorRules
from tests.streams.monitoring.rig import AN_HOUR, DAY, START, Rig

FIRST = START - DAY
ANSWER = {"probabilities": {"1": 0.1, "2": 0.2, "3": 0.7}}


def test_each_referral_of_the_period_is_counted_once_with_its_latest_label():
    rig = Rig(label_wait=AN_HOUR)
    rig.outcomes("33321", groups={"site": "north"}, **ANSWER)
    rig.predict(5, groups={"site": "south"}, suggested="2", **ANSWER)
    rig.outcomes(["not a class", "3"], first=6, **ANSWER)
    rig.predict(8, **ANSWER)
    rig.predict(9, probabilities=None, needs_manual_triage="empty")
    rig.predict(7, at=START + 1, cancelled=True, probabilities=None)
    rig.outcomes("1", first=10, **ANSWER)
    rig.run(2 * DAY)
    rig.label(5, "2")  # too late for the detectors
    rig.label(0, "1")
    rig.run()

    counts = count_period(FIRST, FIRST + 10, rig.store, rig.store.state(), MonitorRules(), Notes())
    fates = {
        "compared": 6,
        "not comparable": 1,
        "cancelled": 1,
        "unlabelled": 1,
        "manual triage": 1,
    }
    assert counts.fates == fates
    (compared,) = counts.compared.values()
    assert Misses.of(compared.overall, compared.scale) == Misses((3, 6), (3, 6), (2, 6), (2, 2))
    totals = {name: pairs.total() for name, pairs in compared.by_group.items()}
    assert totals == {"site = north": 5, "site = south": 1}
