import pytest

from streams.monitoring.answer import Services, answer_for
from streams.monitoring.metrics import answer_metrics
from streams.registry.audit_log import AuditLog
from streams.registry.author import Author
from tests.streams.monitoring.rig import DAY, STEADY, TOPICS, Rig


def rig_after(labels):
    rig = Rig()
    if labels:
        rig.outcomes(labels)
        rig.run()
    return rig


def answer_of(rig, later=0, audit_log=None, **services):
    state = rig.store.state()
    return answer_for(state, rig.now + later, audit_log or AuditLog(), Services(**services))


def test_a_fresh_steady_model_is_the_only_one_called_safe():
    assert answer_of(rig_after(STEADY)).name == "yes"
    assert answer_of(rig_after(STEADY + "b" * 50)).name == "no"
    assert answer_of(rig_after(STEADY + "b" * 50), later=DAY).name == "no"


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
    answer = answer_of(rig_after(labels), **circumstances)
    assert answer.name == "cannot_tell"
    assert cause in " ".join(reason.text for reason in answer.reasons + answer.doubts)


def test_a_running_monitor_with_only_old_outcomes_cannot_tell():
    rig = rig_after(STEADY)
    rig.run(30 * DAY)
    (reason,) = answer_of(rig).reasons
    assert reason.text == "The newest referral that has been checked is a month old."


def test_a_live_model_that_nothing_serves_is_not_called_safe():
    rig, audit_log = rig_after(STEADY), AuditLog()
    assert answer_of(rig, stopped=["inference"]).name == "yes"  # an outside model needs none
    audit_log.promote("v1", Author("someone"))
    assert answer_of(rig, audit_log=audit_log, stopped=["inference"]).name == "with_care"


def test_the_models_topic_gives_the_answer_that_the_audit_log_does():
    rig = rig_after(STEADY)
    audit_log = AuditLog(clock=lambda: rig.now)
    for action, expected in [("promoted", "yes"), ("suspended", "suspended"), ("promoted", "yes")]:
        audit_log.take(action, "v1", Author("someone"))
        rig.send(TOPICS.models, audit_log.steps[-1].encode())
        rig.run()
        assert answer_of(rig) == answer_of(rig, audit_log=audit_log)
        assert answer_of(rig).name == expected


def test_the_metrics_have_the_answer_and_its_cause():
    answer, reasons = answer_metrics(answer_of(rig_after(STEADY), later=600))
    assert [each.labels["answer"] for each in answer.samples if each.value] == ["cannot_tell"]
    assert [each.labels["cause"] for each in reasons.samples] == ["silent"]


def test_a_damaged_archive_is_named_whatever_the_answer():
    for labels, name in ((STEADY, "with_care"), (STEADY + "b" * 50, "no")):
        rig = rig_after(labels)
        answer = answer_for(rig.store.state(), rig.now, AuditLog(), Services(), damage=["A file."])
        assert (answer.name, answer.reasons[-1].text) == (name, "A file.")
