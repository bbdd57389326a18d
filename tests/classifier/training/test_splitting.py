import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.training.splitting import Splitter, units_of
from schemas import InputError


def split_cases(keys, labels, seed, test):
    return Splitter(units_of(keys), labels, seed).at_random(test)


@given(st.lists(st.tuples(st.integers(0, 80), st.integers(0, 7)), max_size=200), st.integers(0, 9))
def test_duplicates_stay_together_and_every_class_is_trained_on(extra, seed):
    keys, labels = zip(*[(key, key % 2) for key in range(60)], *extra, strict=True)
    split = split_cases(keys, labels, seed, test=True)
    parts = split.training, split.calibration, split.test
    assert sorted(index for part in parts for index in part) == list(range(len(keys)))
    assert sum(len({keys[index] for index in part}) for part in parts) == len(set(keys))
    assert {labels[index] for index in split.training} == set(labels)


def test_a_rare_class_is_held_out_in_proportion():
    labels = [0] * 980 + [1] * 20
    split = split_cases(range(1000), labels, seed=0, test=True)
    assert (len(split.calibration), len(split.test)) == (150, 100)
    assert sum(labels[index] for index in split.calibration) in (2, 3, 4)


def test_copies_do_not_count_towards_the_minimum():
    with pytest.raises(InputError, match=r"at least 40 different notes.* there are 10"):
        split_cases([*range(10)] * 20, [0, 1] * 100, seed=0, test=True)


def test_a_column_of_ids_is_not_taken_for_labels():
    with pytest.raises(InputError, match="right column"):
        split_cases(range(60), range(60), seed=0, test=True)


def test_a_patient_and_a_copied_note_tie_cases_together():
    notes = ["a", "b", "b", "c", *range(40)]
    patients = ["p", "p", "q", "q", *[None] * 40]
    assert units_of(notes, patients)[:2] == [[0, 1, 2, 3], [4]]


def test_the_papers_split_is_80_to_20():
    split = Splitter(units_of(range(1000)), [0, 1] * 500, 0, as_in_paper=True).at_random(test=True)
    assert (len(split.training), len(split.calibration), len(split.test)) == (720, 180, 100)


def test_the_latest_cases_are_held_out_unless_their_patient_was_seen_before():
    patients = [*range(100), 0]
    split = Splitter(units_of(patients), [0, 1] * 51, 0).by_time(range(101))
    assert split.test == list(range(91, 100))
    assert max(split.training + split.calibration) == 90


def test_every_case_is_tested_in_one_fold_and_never_beside_its_copy():
    keys = [*range(100)] * 2
    folds = Splitter(units_of(keys), [0, 1] * 100, 0).in_folds(5)
    assert sorted(case for fold in folds for case in fold.test) == list(range(200))
    for fold in folds:
        learned = {keys[case] for case in fold.training + fold.calibration}
        assert learned.isdisjoint(keys[case] for case in fold.test)


def test_what_a_parent_was_trained_on_is_never_held_out():
    splitter = Splitter(units_of(range(400)), [0, 1] * 200, 0, known=frozenset(range(200)))
    for split in (splitter.at_random(test=True), *splitter.in_folds(2)):
        assert min(split.calibration + split.test) >= 200
    assert len(splitter.at_random(test=True).calibration) in range(95, 106)
