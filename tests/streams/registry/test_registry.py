from concurrent.futures import ThreadPoolExecutor

import pytest

from schemas import InputError, ModelEvent
from schemas.events import GateEvidence, Origin, Scores
from streams.kafka.topics import Topics
from streams.registry.announcer import Announcer
from streams.registry.author import Author
from streams.registry.registry import Registry

SCORES = Scores(accuracy=0.5, log_loss=1.0, under_triage=None)
ORIGIN = Origin(step="fine-tune", cases=90, first_received_at=1.7e9, last_received_at=1.8e9)


def evidence(compared_with, refusal=None):
    return GateEvidence(
        compared_with=compared_with, cases=50, candidate=SCORES, live=SCORES, refusal=refusal
    )


@pytest.fixture
def registry(tmp_path, model_folder):
    registry = Registry(tmp_path / "home")
    registry.add(model_folder, Author("the engineer"))
    return registry


def test_the_first_model_goes_live_and_the_next_needs_approval(registry, another_model):
    first, second = registry.audit_log().live, registry.add(another_model(), Author("the engineer"))
    assert registry.audit_log().statuses == {first: "live", second: "candidate"}
    registry.approve(second[:6], Author("the lead"))
    assert registry.audit_log().statuses == {first: "retired", second: "live"}
    assert registry.audit_log().steps[-1].by == "the lead"


def test_rollbacks_walk_back_through_the_models_that_served(registry, another_model):
    served = [registry.audit_log().live]
    for _ in range(2):
        served.append(
            registry.approve(registry.add(another_model(), Author("x")), Author("x")).model_version
        )
    assert [registry.roll_back(Author("x")).model_version for _ in range(2)] == served[1::-1]
    with pytest.raises(InputError, match="none to go back to"):
        registry.roll_back(Author("x"))


def test_a_suspended_model_returns_only_by_a_persons_approval(registry, another_model):
    version = registry.suspend(Author("the lead")).model_version
    registry.add(another_model(), Author("x"))
    registry.propose(another_model(), "incident", ORIGIN, evidence(version), promote=True)
    assert registry.audit_log().live is None
    registry.approve(version, Author("the lead"))
    assert registry.audit_log().live == version


def test_a_newer_candidate_replaces_one_that_waits_unless_it_is_refused(registry, another_model):
    live = registry.audit_log().live
    for refusal in (None, None, "it is worse"):
        last = registry.propose(
            another_model(), "incident", ORIGIN, evidence(live, refusal), promote=False
        )
    statuses = list(registry.audit_log().statuses.values())
    assert statuses == ["live", "superseded", "candidate", "rejected"]
    with pytest.raises(InputError, match="rejected"):
        registry.approve(last, Author("x"))


def test_a_damaged_model_never_goes_live(registry, another_model):
    live, version = registry.audit_log().live, registry.add(another_model(), Author("x"))
    (registry.folder(version) / "tokenizer.json").write_text("{}")
    with pytest.raises(InputError, match="damaged"):
        registry.approve(version, Author("x"))
    assert registry.audit_log().live == live


def test_a_write_that_a_crash_cut_short_never_happened(registry):
    with registry.file.path.open("ab") as log:
        log.write(b'{"action": "susp')
    assert registry.audit_log().live
    registry.suspend(Author("x"))
    assert [s.action for s in registry.audit_log().steps[-2:]] == ["promoted", "suspended"]


def test_commands_at_once_take_turns(registry, another_model):
    versions = [registry.add(another_model(), Author("x")) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda version: Registry(registry.home).approve(version, Author("x")), versions
            )
        )
    audit_log = registry.audit_log()
    assert len(audit_log.having("live")) == 1
    assert sorted(audit_log.succession[1:]) == sorted(versions)


def test_each_step_is_announced_once(registry):
    published = []

    def on_the_topic():
        return [ModelEvent.decode(message.value) for message in published]

    for act in (lambda: None, lambda: registry.suspend(Author("x")), lambda: None):
        act()
        Announcer(registry, Topics.under("test"), published.extend, on_the_topic).announce()
    assert on_the_topic() == registry.audit_log().steps


def test_after_a_rollback_nothing_is_promoted_without_a_person(registry, another_model):
    first = registry.audit_log().live
    second = registry.propose(another_model(), "incident", ORIGIN, evidence(first), promote=True)
    assert registry.audit_log().live == second
    registry.roll_back(Author("the lead"))
    registry.propose(another_model(), "incident", ORIGIN, evidence(first), promote=True)
    assert registry.audit_log().live == first
