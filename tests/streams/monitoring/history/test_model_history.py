from streams.monitoring.state.store import encode
from tests.streams.monitoring.rig import STEADY, TOPICS, Rig


def test_an_incidents_history_is_the_same_however_the_outcomes_are_batched():
    labels, piecemeal, at_once = STEADY + "b" * 50, Rig(), Rig()
    at_once.outcomes(labels)
    at_once.run()
    for first in range(0, len(labels), 3):
        piecemeal.outcomes(labels[first : first + 3], first)
        piecemeal.run()
    (whole,), (pieces,) = (
        at_once.store.history("v1").incidents,
        piecemeal.store.history("v1").incidents,
    )
    assert (pieces.surprises, pieces.after.confusion) == (whole.surprises, whole.after.confusion)
    assert pieces.before.confusion == whole.before.confusion
    assert 100 <= whole.before.overall.outcomes < len(labels) - whole.after.overall.outcomes


def test_an_erased_referral_leaves_the_history():
    rig = Rig()
    rig.outcomes(STEADY + "b" * 50, first=70_000)
    rig.run()

    erased = rig.store.history("v1").incidents[0].surprises[0].referral_id
    assert encode(erased) in rig.store.memory("v1")
    rig.send(TOPICS.erasures, {"referral_id": erased})
    rig.run()
    assert encode(erased) not in rig.store.memory("v1") + encode(rig.store.history("v1"))
