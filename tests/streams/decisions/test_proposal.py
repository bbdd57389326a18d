from dataclasses import replace

import pytest

from schemas import InputError, Scale
from streams.decisions.proposal import Proposal, UnconfirmedError, decide
from streams.monitoring.state.state import State
from streams.registry.author import Author, own_login
from streams.registry.registry import Registry
from tests.streams.monitoring.rig import STEADY, Rig
from tests.streams.registry.test_registry import evidence

LEAD = Author.person("the lead", "a reason")


@pytest.fixture
def registry(tmp_path, model_folder):
    registry = Registry(tmp_path / "home")
    registry.add(model_folder, LEAD)
    return registry


def confirmed(proposal, registry, state):
    """The names of the cautions without which it is refused."""
    before = registry.audit_log().steps
    with pytest.raises(UnconfirmedError) as needed:
        decide(proposal, registry, state)
    assert registry.audit_log().steps == before
    names = tuple(caution.name for caution in needed.value.cautions)
    assert decide(replace(proposal, confirmed=names), registry, state).confirmed == names
    return names


def drifted(version):
    rig = Rig()
    rig.outcomes(STEADY + "b" * 50, model_version=version)
    rig.run()
    return rig.store.state()


def test_a_model_with_no_evidence_or_another_scale_needs_confirming(registry, another_model):
    classes = registry.verify(registry.audit_log().live).scale.classes
    version = registry.add(another_model(scale=Scale(classes, classes)), LEAD)
    names = confirmed(Proposal("approve", LEAD, version), registry, State())
    assert names == ("no evidence", "another scale")


def test_evidence_against_a_model_needs_confirming_and_evidence_for_it_does_not(
    registry, another_model
):
    live = registry.audit_log().live
    good, bad = (
        registry.add(another_model(), LEAD, evidence(live, why)) for why in (None, "worse")
    )
    step = decide(Proposal("approve", LEAD, good), registry, State())
    assert (step.by, step.login, step.confirmed) == ("the lead", own_login(), None)
    assert confirmed(Proposal("approve", LEAD, bad), registry, State()) == ("failed the gate",)


@pytest.mark.parametrize("verb", ["rollback", "approve", "resume"])
@pytest.mark.parametrize("is_known", [True, False])
def test_going_back_to_a_model_with_an_incident_needs_confirming(
    registry, another_model, verb, is_known
):
    first = registry.audit_log().live
    if verb == "resume":
        registry.suspend(LEAD)
    else:
        registry.approve(registry.add(another_model(), LEAD), LEAD)
    proposal = Proposal(verb.replace("resume", "approve"), LEAD, first)
    (name,) = confirmed(proposal, registry, drifted(first) if is_known else None)
    assert name.startswith("open incident" if is_known else "incidents unknown")


def test_a_decision_that_is_sent_twice_is_taken_once(registry, another_model):
    served = [registry.approve(registry.add(another_model(), LEAD), LEAD) for _ in range(2)]
    proposal = Proposal("rollback", LEAD, served[0].model_version, len(registry.audit_log().steps))
    assert len({decide(proposal, registry, State()).event_id for _ in range(2)}) == 1
    assert registry.audit_log().live == served[0].model_version
    with pytest.raises(InputError, match="have changed"):
        decide(replace(proposal, author=Author("another", "a reason")), registry, State())


def test_a_new_candidate_holds_up_no_suspension(registry, another_model):
    audit_log = registry.audit_log()
    registry.add(another_model(), LEAD)
    decide(Proposal("suspend", LEAD, audit_log.live, len(audit_log.steps)), registry, None)
    assert registry.audit_log().live is None


def test_only_a_known_incident_can_be_acknowledged_and_it_changes_no_model(registry):
    state, statuses = drifted("theirs"), registry.audit_log().statuses
    (incident,) = state.open_incidents
    step = decide(
        Proposal("acknowledge", LEAD, incident.incident_id[:5]), registry, state, [incident]
    )
    assert registry.audit_log().acknowledgements(incident.incident_id)[0].event_id == step.event_id
    assert registry.audit_log().statuses == statuses
    with pytest.raises(InputError, match="not an incident"):
        decide(Proposal("acknowledge", LEAD, "nothing"), registry, state, [incident])
