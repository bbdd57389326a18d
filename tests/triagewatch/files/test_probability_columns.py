import numpy as np
import pytest

from schemas import InputError
from triagewatch.files.probability_columns import ForecastColumns, forecasts_in
from triagewatch.files.tables import read_table

CONFIDENCES = "1,1,.9\n0,0,.8\n0,0,.9\n1,1,.7\n"
SCORES = "1,1,.9\n0,0,.2\n0,0,.1\n0,1,.7\n"


@pytest.fixture
def read(tmp_path):
    def read(content, urgency=(), **options):
        (tmp_path / "log.csv").write_text(content)
        table = read_table(tmp_path / "log.csv")
        return forecasts_in(table, "label", ForecastColumns(**options), urgency)

    return read


@pytest.mark.parametrize(
    ("name", "rows", "option"),
    [("score", CONFIDENCES, "confidence"), ("confidence", SCORES, "score")],
)
def test_a_column_that_contradicts_its_name_is_refused_until_an_option_settles_it(
    read, name, rows, option
):
    log = f"label,predicted,{name}\n{rows}"
    with pytest.raises(InputError, match=f'give --{option} "{name}"'):
        read(log)
    assert read(log, **{option: name}).confidence_only is (option == "confidence")


@pytest.mark.parametrize(("name", "rows"), [("score", SCORES), ("confidence", CONFIDENCES)])
def test_a_column_that_agrees_with_the_predictions_needs_no_option(read, name, rows):
    assert read(f"label,predicted,{name}\n{rows}").confidence_only is (name == "confidence")


@pytest.mark.parametrize(
    ("log", "options", "classes"),
    [
        ("label,score\n1,.9\n", {}, ["0", "1"]),
        ("label,score\n", {}, ["0", "1"]),
        ("label,score\nYes,.9\nNO,.2\nyes,.7\n", {}, ["NO", "yes"]),
        ("label,score\na,.9\n", {"positive": "a", "urgency": ["a", "b"]}, ["b", "a"]),
        ("label,p_a\na,.9\nb,.2\n", {"positive": "b"}, ["a", "b"]),
        ("label,p_a,p_b\na,.9,.1\nb,.2,.8\n", {"score": "p_a"}, ["b", "a"]),
        ("label,p_value,score\n1,.01,.9\n0,.03,.2\n", {}, ["0", "1"]),
        ("label,score,confidence\n1,.9,.9\n0,.2,.8\n", {}, ["0", "1"]),
        ("label,p_soon,p_very_urgent\nvery urgent,.1,.9\n", {}, ["soon", "very urgent"]),
    ],
)
def test_the_classes_come_from_the_labels_the_column_names_and_the_options(
    read, log, options, classes
):
    assert read(log, **options).classes == classes


def test_one_stray_percentage_does_not_rescale_the_column(read):
    with pytest.raises(InputError, match=r'row 4, column "score".*write them with %'):
        read("label,score\n1,.9\n0,.2\n1,75\n")
    assert read("label,score\n1,90\n0,20\n").probabilities[:, 1].tolist() == [0.9, 0.2]


def test_labels_that_are_never_predicted_are_counted_and_located(read):
    remark = read("label,predicted,confidence\na,a,.6\npending,a,.6\n,b,.6\nB,a,.7\n").remark
    assert "1 label(s)" in remark
    assert "row 3" in remark


def test_a_positive_class_that_no_row_has_is_remarked_on(read):
    assert "no row has" in read("label,score\nurgent,.2\n", positive="urgnet").remark


def test_a_log_with_no_answers_has_no_probabilities(read):
    found = read("label,predicted,confidence\na,,\nb,,\n").probabilities
    assert found.shape == (2, 2)
    assert np.isnan(found).all()


def test_a_misspelt_confidence_gets_a_suggestion(read):
    with pytest.raises(InputError, match='did you mean "confidense"'):
        read("label,predicted,confidense\na,a,.6\n")
