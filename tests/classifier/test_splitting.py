import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.splitting import split_cases
from schemas import InputError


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
