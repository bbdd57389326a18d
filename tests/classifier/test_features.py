import numpy as np
import pytest

from classifier.cases import Note
from classifier.features import Feature, encode
from schemas import InputError


def notes(values, name="field"):
    return [Note("", {name: value}) for value in values]


NUMBERS = Feature.fit("field", notes([*np.arange(35, 41, 0.1), *["#NULL!"] * 100]))
WORDS = Feature.fit("field", notes(["Male", "female", True, 7, "seven"] * 5 + ["rare"]))


@pytest.mark.parametrize(
    ("feature", "spellings"),
    [
        (NUMBERS, [38.5, "38.5", " 38,50 "]),
        (NUMBERS, [None, "", "#NULL!", "??", float("nan"), "inf", 10**400]),
        (WORDS, ["male", " MALE "]),
        (WORDS, [True, "true", "TRUE"]),
        (WORDS, [7, 7.0, "7", "7,0"]),
        (WORDS, [None, "rare", "never seen", "\ud800"]),
    ],
)
def test_spellings_of_one_value_give_one_row(feature, spellings):
    rows = encode([feature], notes(spellings))
    assert (rows == rows[0]).all()


def test_different_values_give_different_rows():
    assert len(np.unique(encode([NUMBERS], notes([36, 38, 40, None])), axis=0)) == 4
    assert len(np.unique(encode([WORDS], notes(["male", "female", True, None])), axis=0)) == 4


def test_a_name_matches_whatever_its_case_and_an_absent_one_is_missing():
    rows = encode([NUMBERS], [*notes([39], " FIELD "), Note("")])
    assert (rows == encode([NUMBERS], notes([39, None]))).all()


def test_a_comma_that_could_separate_thousands_is_not_guessed_at():
    assert (encode([NUMBERS], notes(["38,500"])) == encode([NUMBERS], notes([None]))).all()


def test_a_wild_number_counts_as_no_more_than_the_highest_usual_one():
    assert (encode([NUMBERS], notes([1e300])) == encode([NUMBERS], notes([41]))).all()


def test_a_feature_that_no_case_has_is_refused():
    with pytest.raises(InputError, match='"pulse" has no value'):
        Feature.fit("pulse", notes([1, 2]))


def test_a_rare_flag_reaches_the_head():
    notes = [Note("", {"intubated": int(number < 5)}) for number in range(1000)]
    rows = encode([Feature.fit("intubated", notes)], notes)
    assert (rows[0] != rows[-1]).any()
