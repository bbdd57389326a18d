import numpy as np
import pytest

from classifier.calibration.pathway import (
    Pathway,
    follow_pathways,
    groups_of,
    refit_pathways,
    terms_of,
    with_new,
)
from classifier.cases import Note
from schemas import Scale

SCALE = Scale.of(["routine", "urgent", "soon"], ["urgent", "soon", "routine"])
LADDERS = Pathway(tuple(terms_of(Note("ladder"))), ())
ROWS = np.tile([[0.9, 0.02, 0.08], [0.1, 0.05, 0.85]], (6, 1))


@pytest.mark.parametrize("new_labels", [[1, 1], [2, 1]], ids=["to one class", "up a level"])
def test_a_dozen_cases_teach_it_and_other_notes_are_left_alone(new_labels):
    fitted = refit_pathways(
        [LADDERS], [Note("Off LADDERS")] * 12, ROWS, np.tile(new_labels, 6), SCALE
    )
    rows = follow_pathways(fitted, [Note("a ladder")] * 2 + [Note("bladder")] * 2, ROWS[:4])
    assert rows[:2].argmax(axis=1).tolist() == new_labels
    assert rows[2:].tolist() == ROWS[:2].tolist()
    assert rows.sum(axis=1) == pytest.approx(1)


def test_a_term_of_four_cases_is_not_kept():
    assert refit_pathways([LADDERS], [Note("ladder")] * 4, ROWS[:4], np.ones(4, int), SCALE) == ()


def test_a_group_is_matched_as_the_monitor_names_it():
    elderly = Pathway((), tuple(groups_of(Note("", {"age": 80}), ["age"])))
    covered = [elderly.covers(Note("x", own)) for own in ({"Age": "91"}, {"age": 60}, {})]
    assert covered == [True, False, False]


def test_a_new_pathway_replaces_one_for_the_same_notes():
    old, other = Pathway(LADDERS.terms, (), ((1.0,),)), Pathway((7,), ())
    assert with_new([LADDERS], [old, other]) == (LADDERS, other)
