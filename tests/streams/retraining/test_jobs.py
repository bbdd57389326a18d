import random
import subprocess
import sys
import time

import pytest

from classifier.calibration.recalibration import recalibrate
from classifier.cases import Case, Note
from classifier.serving.classifier import Classifier
from schemas import DriftEvent, Label, Onset, Referral, Scale, time_at
from streams.kafka.topics import Record, Topics
from streams.monitoring.detector_list import DETECTORS
from streams.registry.author import Author
from streams.registry.registry import Registry
from streams.retraining.attempt import attempt
from streams.retraining.candidate_scores import CandidateScoreFiles
from streams.retraining.job import Job, JobFile
from streams.retraining.retrainer import Retrainer
from streams.retraining.rules import RetrainingRules
from streams.retraining.scoring import score_candidates, score_new_model
from tests.models import ENCODER, synthetic_cases
from tests.streams.monitoring.rig import Rig
from triagewatch.demo.synthetic import URGENCY, generate_referrals, revised_policy, usual_policy

TOPICS = Topics.under("test")
REFERRALS = generate_referrals(400, seed=21)
RULES = RetrainingRules(encoder=ENCODER, urgency=tuple(URGENCY), threads=1)
START = 1.7e9


class Clinic:
    """One referral a second, under the revised policy."""

    def __init__(self, home, model=None):
        self.registry, self.sent = Registry(home), 0
        self.live = model and self.registry.add(model, Author("x"))
        self.retrainer = Retrainer(self.registry, TOPICS, RULES)

    @property
    def job(self):
        return JobFile(self.registry.home).read().job

    def consume(self, topic, message):
        self.retrainer.consume(
            [Record(topic, 0, 0, START + self.sent, message.encode())], time.time()
        )

    def see(self, count, label=revised_policy, text=lambda each: each.text):
        for each in REFERRALS[self.sent : self.sent + count]:
            self.consume(TOPICS.referrals, Referral(referral_id=str(self.sent), text=text(each)))
            if label:
                self.consume(TOPICS.labels, Label(referral_id=str(self.sent), label=label(each)))
            self.sent += 1

    def alarm(self, **changes):
        fields = {
            "event_id": "event",
            "incident_id": "incident",
            "raised_at": time_at(START),
            "scope": "incident",
            "level": "drift",
            "kind": "real",
            "detector": "betting",
            "model_version": self.live,
            "referral_id": "9",
            "position": 10,
            "onset": Onset(position=1, received_at=time_at(START)),
            "summary": "",
        }
        self.consume(TOPICS.drift, DriftEvent(**fields | changes))

    def work(self):
        """The step that registered a candidate, if it came to that."""
        before = len(self.registry.audit_log().steps)
        if self.retrainer.is_due(START + self.sent):
            self.retrainer.note_attempt(attempt(self.registry, RULES))
        return next(iter(self.registry.audit_log().steps[before:]), None)


@pytest.fixture
def clinic(tmp_path, model_folder):
    clinic = Clinic(tmp_path / "home", model_folder)
    clinic.alarm()
    yield clinic
    clinic.retrainer.close()


def test_a_job_waits_then_recalibrates_then_fine_tunes(clinic):
    clinic.see(40)
    assert clinic.work() is None
    assert (clinic.job.state, clinic.job.cases, clinic.job.cases_needed) == (
        "waiting for labels",
        40,
        60,
    )
    clinic.see(80)
    cheap = clinic.work()
    assert (cheap.origin.step, cheap.origin.cases, cheap.evidence.refusal) == (
        "recalibrate",
        90,
        None,
    )
    clinic.alarm(event_id="again")
    full = clinic.work()
    assert (full.origin.step, full.parent, full.incident_id) == (
        "fine-tune",
        clinic.live,
        "incident",
    )
    assert list(clinic.registry.audit_log().statuses.values()) == [
        "live",
        "superseded",
        "candidate",
    ]


def test_one_change_with_all_detectors_on_is_one_incident_and_one_job(tmp_path, model_folder):
    clinic, rig = Clinic(tmp_path / "home", model_folder), Rig(alarm_detectors=DETECTORS)
    for number in range(1200):
        said, other = "ab" if number // 10 % 2 else "ba"
        rig.predict(number, model_version=clinic.live, probabilities={said: 0.9, other: 0.1})
        rig.label(number, other if number % 10 == 9 or number >= 200 else said)
    rig.run()
    events, jobs = rig.read(TOPICS.drift), set()
    for event in events:
        clinic.consume(TOPICS.drift, DriftEvent(**event))
        jobs.add(clinic.job.id)
    clinic.retrainer.close()
    assert all(map(rig.drifts, DETECTORS))
    (incident,) = [event["incident_id"] for event in events if event["level"] == "drift"]
    assert jobs == {incident}


def test_an_incident_that_rests_on_assumed_agreement_opens_no_job(clinic):
    figures = {"outcomes": 50, "observed": 0.4, "expected": 0.1, "under_triage": None}
    for name, assumed, job in (("overrides only", 30, "incident"), ("labelled", 0, "labelled")):
        shown = figures | {"labelled_share": 1 - assumed / 50, "assumed_agreed": assumed}
        clinic.alarm(event_id=name, incident_id=name, figures=shown)
        assert clinic.job.id == job


def test_a_waiting_candidates_record_grows(clinic):
    clinic.see(120)
    version = clinic.work().model_version
    clinic.see(50)
    assert clinic.retrainer.has_candidate_to_score()
    score_candidates(clinic.registry, threads=1)
    record = CandidateScoreFiles(clinic.registry.home).read(version).evidence
    assert record.cases == 50
    assert record.candidate.accuracy > record.live.accuracy + 0.3
    assert not clinic.retrainer.has_candidate_to_score()


@pytest.mark.parametrize("seed", range(3))
def test_candidates_from_shuffled_labels_are_refused(clinic, seed):
    labels = iter(random.Random(seed).sample(list(map(revised_policy, REFERRALS)), len(REFERRALS)))
    for count in (60, 100):
        clinic.see(count, lambda _: next(labels))
        assert clinic.work().evidence.refusal
    assert clinic.registry.audit_log().having("candidate") == []


def test_labels_behind_one_that_is_still_awaited_are_not_used_yet(clinic):
    clinic.see(20)
    clinic.see(1, label=None)
    clinic.see(100)
    assert (clinic.work(), clinic.job.cases) == (None, 20)
    assert clinic.retrainer.is_due(START + 2 * 3600)


def test_a_job_ends_when_the_change_is_undone_and_is_not_started_again(clinic):
    clinic.alarm(event_id="over", level="resolved")
    clinic.alarm()
    assert clinic.job.state == "finished"


def test_a_waiting_candidate_is_withdrawn_when_the_change_is_undone(clinic):
    clinic.see(80)
    clinic.work()
    clinic.alarm(event_id="read again after a restore", level="resolved", taken_over_by="another")
    assert clinic.registry.audit_log().having("candidate")
    clinic.alarm(event_id="over", level="resolved")
    assert clinic.registry.audit_log().having("candidate") == []


def test_a_rough_candidate_does_not_cost_the_job_its_onset_but_a_new_change_does(clinic):
    later = Onset(position=50, received_at=time_at(START + 50))
    clinic.alarm(incident_id="rough", kind="miscalibrated", onset=later)
    assert clinic.job.onset == START
    clinic.alarm(incident_id="of another model", model_version="other", onset=later)
    assert clinic.job.onset == START
    clinic.alarm(incident_id="new", onset=later)
    assert clinic.job.onset == START + 50


def test_a_job_that_keeps_crashing_says_why(clinic):
    clinic.see(60)
    for _ in range(3):
        assert clinic.retrainer.is_due(START + 60)
        clinic.retrainer.note_crash("out of memory")
    assert (clinic.job.state, clinic.job.failure) == ("failed", "out of memory")


def test_on_day_one_a_request_trains_the_first_model(tmp_path):
    clinic = Clinic(tmp_path)
    clinic.see(400)
    Retrainer.request_job(clinic.registry, None, Author("the data scientist"))
    first = clinic.work()
    assert (first.parent, first.evidence.live, first.evidence.refusal) == (None, None, None)
    assert (clinic.registry.audit_log().live, clinic.job.state) == (None, "finished")
    assert clinic.registry.audit_log().steps[0].by == "the data scientist"
    clinic.retrainer.close()


def test_a_job_that_ends_while_it_trains_registers_nothing(clinic):
    clinic.see(60)
    clinic.work()
    clinic.see(100)
    assert clinic.retrainer.is_due(START + clinic.sent)
    steps = clinic.registry.audit_log().steps
    job = attempt(clinic.registry, RULES, lambda *_: clinic.alarm(event_id="x", level="resolved"))
    clinic.retrainer.note_attempt(job)
    assert (clinic.registry.audit_log().steps, clinic.job.state) == (steps, "finished")


def test_the_training_process_hands_its_result_back_and_writes_no_job(clinic):
    clinic.see(80)
    assert clinic.retrainer.is_due(START + clinic.sent)
    home, before = clinic.registry.home, clinic.job
    command = [sys.executable, "-m", "streams.retraining.training_process", home]
    result = subprocess.check_output(
        [*command, RULES.model_dump_json(), "training", "INFO", "text"]
    )
    assert clinic.job == before
    clinic.retrainer.note_attempt(Job.model_validate_json(result))
    assert (clinic.job.state, clinic.job.step) == ("waiting for labels", "fine-tune")


@pytest.mark.parametrize("auto_promote", [False, True])
def test_a_result_that_its_worker_never_noted_is_found_without_a_new_candidate(
    clinic, auto_promote
):
    clinic.see(80)
    assert clinic.retrainer.is_due(START + clinic.sent)
    lost = attempt(clinic.registry, RULES.model_copy(update={"auto_promote": auto_promote}))
    assert (clinic.registry.audit_log().live != clinic.live) == auto_promote
    clinic.see(20)
    assert (clinic.work(), clinic.job) == (None, lost)


def test_a_result_does_not_undo_a_request_that_replaced_its_job(clinic):
    clinic.see(80)
    assert clinic.retrainer.is_due(START + clinic.sent)
    job = attempt(clinic.registry, RULES)
    Retrainer.request_job(clinic.registry, START + 5, Author("the data scientist"))
    clinic.retrainer.note_attempt(job)
    assert (clinic.job.incident_id, clinic.job.onset) == (None, START + 5)


def test_a_pathway_is_learned_from_a_few_cases_and_outlasts_fine_tuning(clinic):
    on_it = [each for each in REFERRALS if usual_policy(each) != URGENCY[0]][::14]
    traffic = {
        "label": lambda each: URGENCY[0] if each in on_it else usual_policy(each),
        "text": lambda each: each.text + " Ladder." * (each in on_it),
    }

    def answers(version, ending):
        model = Classifier.load(clinic.registry.folder(version), 1)
        rows = model.predict([Note(each.text + ending) for each in on_it[-5:]]).probabilities
        return rows, {model.manifest.scale.classes[index] for index in rows.argmax(axis=1)}

    clinic.see(200, **traffic)
    clinic.alarm(incident_id="ladders", referral_id="199", position=200)
    assert clinic.work() is None
    clinic.see(100, **traffic)
    quick = clinic.work()
    assert (quick.origin.step, quick.evidence.refusal) == ("recalibrate", None)
    assert quick.evidence.affected.candidate.accuracy > quick.evidence.affected.live.accuracy
    assert answers(quick.model_version, "")[0].tolist() == answers(clinic.live, "")[0].tolist()

    clinic.registry.approve(quick.model_version, Author("x", "y"))
    tuned = clinic.work()
    assert (tuned.origin.step, tuned.parent) == ("fine-tune", quick.model_version)
    for step in (quick, tuned):
        assert answers(step.model_version, " Ladder.")[1] == {URGENCY[0]}
        manifest = (clinic.registry.folder(step.model_version) / "manifest.json").read_text()
        assert "ladder" not in manifest.lower()


def test_harm_starts_no_job(tmp_path, model_folder):
    clinic = Clinic(tmp_path / "home", model_folder)
    clinic.alarm(kind="degraded")
    clinic.retrainer.close()
    assert clinic.job is None


def test_a_model_that_is_added_by_hand_is_scored_then_and_while_it_waits(
    clinic, model_folder, tmp_path
):
    clinic.see(200)
    known = [Case(Note(each.text), revised_policy(each)) for each in REFERRALS[:100]]
    recalibrate(known, model_folder, tmp_path / "better")
    evidence = score_new_model(tmp_path / "better", clinic.registry, 1)
    assert (evidence.compared_with, evidence.refusal) == (clinic.live, None)
    assert evidence.candidate.accuracy > 2 * evidence.live.accuracy
    version = clinic.registry.add(tmp_path / "better", Author("x"), evidence)
    clinic.see(50)
    score_candidates(clinic.registry, 1)
    assert 40 <= CandidateScoreFiles(clinic.registry.home).read(version).evidence.cases <= 50


def test_a_model_is_not_scored_on_the_cases_that_it_was_trained_on(
    tmp_path, model_folder, another_model
):
    clinic = Clinic(tmp_path / "home", model_folder)
    for number, case in enumerate(synthetic_cases(100, seed=1000)):
        clinic.consume(TOPICS.referrals, Referral(referral_id=str(number), text=case.note.text))
        clinic.consume(TOPICS.labels, Label(referral_id=str(number), label=case.label))
    evidence = score_new_model(another_model(), clinic.registry, 1)
    assert evidence is None or evidence.cases < 30


def test_under_triage_is_in_the_live_models_order_whatever_the_candidates(clinic, another_model):
    clinic.see(100)
    scale = clinic.registry.verify(clinic.live).scale
    reversed_model = another_model(scale=Scale(scale.classes, scale.urgency[::-1]))
    assert score_new_model(reversed_model, clinic.registry, 1).live.under_triage > 0.5
