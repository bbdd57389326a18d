import json
from datetime import timedelta
from types import SimpleNamespace

import pytest

from schemas import DriftEvent, Onset
from streams.alerts import conditions
from streams.alerts.destinations import Destination
from streams.alerts.memory import AlertMemory, Outbox
from streams.alerts.tracker import AlertTracker
from streams.monitoring.answer import Answer, Reason
from streams.registry.audit_log import AuditLog
from streams.registry.author import Author
from streams.times import DAY, HOUR

NOW = 1.8e9


def event(level, incident="i1", kind="real", at=NOW, **more):
    return DriftEvent(
        **{"event_id": f"{incident}-{level}"} | more,
        incident_id=incident,
        raised_at=at,
        scope="incident",
        level=level,
        kind=kind,
        detector="betting",
        model_version="m1",
        referral_id="zebra",
        position=1,
        onset=Onset(position=1),
        summary="More were marked urgent.",
    )


class Told:
    def __init__(self):
        self.outbox = Outbox()
        self.tracker = AlertTracker(AlertMemory(outboxes={"a": self.outbox}), timedelta(hours=4))

    def take(self):
        alerts, self.outbox.waiting = self.outbox.waiting, []
        assert "zebra" not in str(alerts)
        return [(alert.subject, alert.severity) for alert in alerts]

    def answer(self, at, name, reasons=(), doubts=()):
        answer = Answer(name, *([Reason(c, c) for c in each] for each in (reasons, doubts)), [])
        self.tracker.note_conditions(conditions.of_answer(answer), NOW + at)
        return self.take()


@pytest.fixture
def told():
    return Told()


def test_each_step_is_told_once_however_often_it_is_published(told):
    steps = [event("drift"), event("warning"), event("resolved"), event("warning", "w", "virtual")]
    for _ in range(2):
        told.tracker.note_events([*steps, steps[0], event("resolved", "unheard")], NOW)
    assert told.take() == [
        ("i1", "failure"),
        ("i1", "warning"),
        ("i1", "success"),
        ("w", "warning"),
    ]


def test_a_first_start_tells_only_of_what_is_still_open(told):
    old = {"at": NOW - 9 * DAY}
    history = [
        *(event(level, "over") for level in ("drift", "resolved")),
        *(event(level, "open", **old) for level in ("drift", "warning")),
        event("drift", "forgotten", **old),
        event("warning", "new", "labels"),
    ]
    told.tracker.note_history(history, {"open"}, NOW)
    told.tracker.note_events(history, NOW)
    assert told.take() == [("open", "failure"), ("new", "warning")]


def test_reminders_go_on_until_someone_acknowledges_and_again_after_a_rollback(told):
    audit_log = AuditLog(clock=lambda: NOW + 9 * HOUR)

    def reminders(hours):
        told.tracker.remind_of_incidents({"i1", "w"}, audit_log, NOW + hours * HOUR)
        return len(told.take())

    told.tracker.note_events([event("drift"), event("warning", "w", "labels")], NOW)
    told.take()
    assert list(map(reminders, (3, 4, 5, 8))) == [0, 1, 0, 1]
    audit_log.take("acknowledged", "m1", Author("the lead"), incident_id="i1")
    assert reminders(20) == 0
    again = event("drift", event_id="back", at=NOW + DAY)
    told.tracker.note_events([event("resolved", taken_over_by="m2"), again], NOW + DAY)
    assert told.take() == [("i1", "success"), ("i1", "failure")]
    assert reminders(28) == 1


def test_cannot_tell_is_told_once_it_lasts_and_again_when_it_is_over(told):
    assert told.answer(0, "cannot_tell", doubts=["unreadable"]) == []
    assert told.answer(10, "yes") == told.answer(40, "cannot_tell", doubts=["unreadable"]) == []
    assert told.answer(70, "cannot_tell", doubts=["silent"]) == [("cannot-tell", "failure")]
    assert told.answer(HOUR, "cannot_tell", ["labels_stalled"]) == []
    assert told.answer(2 * DAY, "no", doubts=["silent"]) == [("cannot-tell", "failure")]
    assert told.answer(3 * DAY, "yes") == []
    assert told.answer(3 * DAY + 30, "yes") == [("cannot-tell", "success")]


def test_a_new_model_pages_nobody_and_hides_no_later_fault(told):
    told.answer(0, "cannot_tell", ["few_outcomes"])
    assert told.answer(30, "cannot_tell", ["few_outcomes"]) == [("too-early", "info")]
    assert told.answer(2 * DAY, "cannot_tell", ["few_outcomes", "rejected_labels"]) == []
    assert told.answer(3 * DAY, "cannot_tell", doubts=["silent"]) == [("cannot-tell", "failure")]


def test_pagerduty_gets_one_page_an_incident_and_its_end_closes_it(told, monkeypatch):
    sent = []

    def post(_, data, **__):  # PagerDuty cannot run here
        sent.append(json.loads(data))
        return SimpleNamespace(status_code=202, content=b"")

    monkeypatch.setattr("requests.post", post)
    told.tracker.note_events([event("drift"), event("resolved")], NOW)
    pager = Destination("pagerduty://key@token", 1, "triage", "https://console.example.org/")
    assert [pager.send(alert) for alert in told.outbox.waiting] == [None, None]
    assert [(each["event_action"], each["dedup_key"]) for each in sent] == [
        ("trigger", "triage/i1"),
        ("resolve", "triage/i1"),
    ]
    assert "https://console.example.org/incident-i1" in sent[0]["payload"]["summary"]
    assert "github" not in str(sent)
