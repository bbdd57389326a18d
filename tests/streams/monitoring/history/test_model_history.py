from streams.monitoring.history.model_history import ModelHistory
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
    assert whole.before.overall.outcomes + whole.after.overall.outcomes == len(labels)


def test_an_erased_referral_leaves_the_history():
    rig = Rig()
    rig.outcomes(STEADY + "b" * 50)
    rig.run()

    def ids(history: ModelHistory):
        surprises = [each.referral_id for each in history.incidents[0].surprises]
        return [*surprises, *history.overridden_ids.values()]

    erased = ids(rig.store.history("v1"))[0]
    rig.send(TOPICS.erasures, {"referral_id": erased})
    rig.run()
    assert erased not in ids(rig.store.history("v1"))
