from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from classifier.cases import Case, Note
from classifier.evaluation.metrics import measure
from classifier.features import encode
from classifier.serving.classifier import Classifier
from classifier.training.config import TrainingConfig
from classifier.training.splitting import Splitter, units_of
from classifier.training.train import train
from schemas import InputError
from tests.models import ENCODER, synthetic_cases
from triagewatch.demo.synthetic import revised_policy, usual_policy

CASES, UNSEEN = synthetic_cases(300, seed=3), synthetic_cases(300, seed=4)
ONE_LEVEL_UP = {"routine": "soon", "soon": "urgent", "urgent": "urgent"}


@pytest.fixture
def trained(tmp_path):
    def run(cases, **choices):
        train(
            cases,
            tmp_path / "model",
            TrainingConfig(**{"encoder": ENCODER, "threads": 1} | choices),
        )
        return Classifier.load(tmp_path / "model", threads=1)

    return run


def relabelled(cases, names):
    return [replace(case, label=names[case.label]) for case in cases]


def judge(model, cases):
    scale, answers = model.manifest.scale, model.predict([case.note for case in cases])
    return measure(answers.probabilities, [scale.index_of(case.label) for case in cases], scale)


def test_the_seed_fixes_the_model(trained):
    first, again, other = (trained(CASES[:60], depth=2, seed=s).manifest for s in (1, 1, 2))
    assert first.version == again.version != other.version


def test_the_reported_metrics_are_those_of_the_served_model_on_the_test_cases(trained):
    model = trained(CASES, depth=2)
    labels = [model.manifest.scale.index_of(case.label) for case in CASES]
    test = Splitter(units_of([c.note.text for c in CASES]), labels, 0).at_random(test=True).test
    served = judge(model, [CASES[index] for index in test])
    assert served.log_loss == pytest.approx(model.manifest.metrics.log_loss, abs=1e-5)


def test_renaming_the_classes_changes_no_result(trained):
    names = {"urgent": "0101", "routine": "NA", "soon": "101"}
    plain, renamed = trained(CASES, depth=1), trained(relabelled(CASES, names), depth=1)
    notes = [case.note for case in UNSEEN]
    order = [renamed.manifest.scale.index_of(names[c]) for c in plain.manifest.scale.classes]
    np.testing.assert_allclose(
        renamed.predict(notes).probabilities[:, order],
        plain.predict(notes).probabilities,
        atol=0.02,
    )


def test_probabilities_keep_their_names_when_a_parents_classes_are_not_sorted(
    trained, model, model_folder, tmp_path
):
    # A child lists a new class after its parent's, so this one's order is not the alphabet's.
    names = {"urgent": "urgent", "routine": "acute", "soon": "soon"}
    urgency = ("urgent", "soon", "routine", "acute")
    cases, notes = relabelled(CASES, names), [case.note for case in UNSEEN]
    trained(cases, parent=model_folder, urgency=urgency)
    parent = (tmp_path / "model").rename(tmp_path / "parent")
    child = trained(cases[::-1], parent=parent)
    classes = child.manifest.scale.classes
    assert classes == (*model.manifest.scale.classes, "acute")
    said = [classes[row.argmax()] for row in child.predict(notes).probabilities]
    for label, name in names.items():
        answers = [each for each, case in zip(said, UNSEEN, strict=True) if case.label == label]
        assert max(classes, key=answers.count) == name


def test_sixty_cases_with_a_class_of_one_and_empty_notes_give_a_model(trained):
    odd = [Case(Note("cardiac arrest"), "resuscitate"), Case(Note(" "), "soon")]
    model = trained(CASES[:58] + odd, depth=2)
    assert "resuscitate" in model.manifest.scale.classes
    assert model.manifest.training.unreadable_cases == 1
    assert judge(model, UNSEEN).log_loss < np.log(4)


def test_features_decide_what_the_text_cannot_and_pass_to_a_child(trained, tmp_path):
    def by_age(cases):
        return [
            replace(c, label="old" if c.note.attributes["age"] > 56 else "young") for c in cases
        ]

    def textless(cases):
        return [replace(c, note=Note("see letter", c.note.attributes)) for c in by_age(cases)]

    parent = trained(textless(CASES), depth=1, features=("AGE", "sex"))
    assert judge(parent, textless(UNSEEN)).accuracy > 0.9
    assert parent.predict([Note("see letter")]).refusals == [None]
    child = trained(by_age(CASES), parent=tmp_path / "model")
    assert child.manifest.features == ("AGE", "sex")
    assert judge(child, by_age(UNSEEN)).accuracy > 0.85


def test_a_folder_holds_no_text_from_notes_or_features(trained, tmp_path):
    cases = [
        replace(case, note=Note(f"{case.note.text} Qzxwvy", {"carer": f"Mrs Jyqqwz {n % 2}"}))
        for n, case in enumerate(CASES[:60])
    ]
    cases[:4] = [replace(c, note=replace(c.note, text=f"{c.note.text} Murphy")) for c in cases[:4]]
    model = trained(cases, depth=1, features=("carer",))
    for path in (tmp_path / "model").iterdir():
        content = path.read_bytes().lower()
        assert b"qzxwvy" not in content
        assert b"jyqqwz" not in content
    assert encode(model.manifest.feature_encodings, [cases[0].note]).tolist() == [[1, 0, 0]]
    weights = safetensors.numpy.load_file(tmp_path / "model" / "weights.safetensors")
    assert not weights["words.weight"][:, model.reader.read("Murphy").windows[0][1]].any()


@pytest.mark.parametrize("count", [60, 300])
def test_a_child_follows_when_every_label_moves_up_a_level(trained, model, model_folder, count):
    cases, unseen = relabelled(CASES[:count], ONE_LEVEL_UP), relabelled(UNSEEN, ONE_LEVEL_UP)
    child = trained(cases, parent=model_folder, hold_out=None)
    assert judge(child, unseen).accuracy > 0.8 > 0.5 > judge(model, unseen).accuracy
    assert child.manifest.scale == model.manifest.scale
    assert child.manifest.parent == model.manifest.version
    assert child.manifest.training.cases + child.manifest.calibration_cases == count


def test_a_child_learns_a_policy_that_needs_other_words(trained, model_folder):
    child = trained(synthetic_cases(300, 3, revised_policy), parent=model_folder)
    assert judge(child, synthetic_cases(300, 4, revised_policy)).accuracy > 0.78


def test_a_child_keeps_what_its_parent_knew(trained, model, model_folder):
    child = trained(CASES[:60], parent=model_folder, hold_out=None)
    assert judge(child, UNSEEN).accuracy > judge(model, UNSEEN).accuracy - 0.06


def test_a_child_adds_a_class_after_its_parents(trained, model, model_folder):
    def with_physio(referral):
        return "physio" if referral.findings.complaint.musculoskeletal else usual_policy(referral)

    urgency = ("urgent", "soon", "routine", "physio")
    child = trained(synthetic_cases(300, 3, with_physio), parent=model_folder, urgency=urgency)
    assert child.manifest.scale.classes == (*model.manifest.scale.classes, "physio")
    assert child.manifest.scale.urgency == urgency
    assert judge(child, synthetic_cases(300, 4, with_physio)).classes[3].recall > 0.6


@pytest.mark.parametrize(
    ("cases", "choices", "message"),
    [
        (CASES[:39], {}, "at least 40"),
        ([replace(case, label="soon") for case in CASES], {}, "2 to 200 classes"),
        (CASES, {"urgency": ("urgent", "soon")}, "urgency must list"),
        (CASES, {"features": ("pulse",)}, "pulse"),
        (CASES, {"encoder": "/no/such/folder"}, "--encoder"),
    ],
)
def test_what_cannot_be_trained_says_why_and_leaves_nothing(
    trained, tmp_path, cases, choices, message
):
    with pytest.raises(InputError, match=message):
        trained(cases, **choices)
    assert list(tmp_path.iterdir()) == []


def test_cases_do_not_show_their_text():
    assert "secret" not in repr(Case(Note("secret", {"a": "secret"}), "secret"))


def test_a_new_class_cannot_cost_a_child_its_order_of_urgency(trained, model_folder):
    cases = relabelled(CASES, {"urgent": "urgent", "soon": "soon", "routine": "physio"})
    with pytest.raises(InputError, match="no place in the model's order"):
        trained(cases, parent=model_folder)
