import pytest

from schemas import InputError, Scale


@pytest.mark.parametrize("classes", ["123", "4321", "12345", ["P2", "P1", "P3"]])
def test_the_usual_scales_count_from_the_most_urgent(classes):
    assert Scale.of(classes).urgency == tuple(sorted(classes))


@pytest.mark.parametrize("classes", ["12", "012", "234", "123456", ["high", "low"]])
def test_other_classes_have_no_order_unless_it_is_given(classes):
    assert Scale.of(classes).ranks is None


def test_an_order_that_leaves_out_a_class_is_refused():
    with pytest.raises(InputError, match="each of the 3 classes once"):
        Scale.of("abc", urgency="ab")


def test_classes_that_differ_only_in_case_are_matched_as_written():
    scale = Scale.of(["a", "A", "b"])
    assert [scale.index_of(label) for label in ("a", "A", " a", "B")] == [0, 1, None, 2]


def test_labels_give_each_class_its_commonest_spelling():
    labels = ["Soon", "soon ", "soon", "3.0", "0101", "101"]
    assert Scale.from_labels(labels).classes == ("0101", "101", "3", "soon")
