from datetime import UTC, datetime

import numpy as np
import pytest

from schemas import InputError
from triagewatch.files.tables import read_batches, read_table


@pytest.fixture
def table_of(tmp_path):
    def table_of(content):
        (tmp_path / "table.csv").write_text(content, encoding="utf-8")
        return read_table(tmp_path / "table.csv")

    return table_of


@pytest.fixture
def column_of(table_of):
    return lambda *cells: table_of("id,x\n" + "".join(f'1,"{cell}"\n' for cell in cells))


def april(day, hour=0, minute=0):
    return datetime(2024, 4, day, hour, minute, tzinfo=UTC).timestamp()


def test_a_column_is_found_in_any_spelling_but_the_exact_one_first(table_of):
    table = table_of("Referral ID ,p_a,p_A\n1,2,3\n")
    assert [table.find(name) for name in ("referral_id", "p_A", "x")] == [
        "Referral ID",
        "p_A",
        None,
    ]


def test_a_misspelt_column_suggests_the_nearest(table_of):
    with pytest.raises(InputError, match='no column "priorty"; did you mean "Priority"'):
        table_of("id,Priority\n1,2\n").column("priorty")


def test_only_a_column_that_the_user_named_must_exist(table_of):
    table = table_of("ID,text\n1,a\n")
    assert (table.optional(None, "id"), table.optional(None, "label")) == ("ID", None)
    with pytest.raises(InputError, match='no column "label"'):
        table.optional("label", "id")


def test_texts_join_the_cells_that_are_filled(table_of):
    table = table_of("id,a,b\n1, pain ,fever\n2,,rash\n3,,\n")
    assert table.texts(["a", "b"]) == ["pain fever", "rash", ""]


@pytest.mark.parametrize("cell", ["0.125", "0,125", "12.5%", "12,5 %", "1.25E-1", "\uff10.125"])
def test_a_number_can_be_written_in_the_usual_ways(column_of, cell):
    np.testing.assert_array_equal(column_of(cell, "", "-2").numbers("x"), [0.125, np.nan, -2])


@pytest.mark.parametrize("cell", ["about 3", "NaN", "inf", "#DIV/0!", "1,234", "1.234,5", "%"])
def test_what_is_not_plainly_a_number_is_refused_by_row(column_of, cell):
    with pytest.raises(InputError, match='row 3, column "x"') as refusal:
        column_of("1", cell).numbers("x")
    assert cell not in str(refusal.value)


def test_other_rows_show_that_a_comma_is_decimal(column_of):
    assert column_of("1,234", "0,5").numbers("x").tolist() == [1.234, 0.5]


def test_attributes_keep_codes_as_text_and_make_numbers_of_the_rest(column_of):
    cells = ["71", "36,6", "-0.5", "0101", "NA", "", "#DIV/0!", "12345678901234567890", "1E5"]
    values = [row["X"] for row in column_of(*cells).attributes(["X"])]
    assert values == [71, 36.6, -0.5, "0101", "NA", None, None, "12345678901234567890", "1E5"]
    assert isinstance(values[0], int)


def test_no_attributes_still_give_one_mapping_a_row(column_of):
    assert column_of("a", "b").attributes([]) == [{}, {}]


SPELLINGS = [
    "2024-04-03T14:30:00Z",
    "2024-04-03T15:30:00+01:00",
    "2024-04-03 09:30:00.000-0500",
    "2024-04-03 14:30",
    "2024-04-03T14:30:00",
    "2024-04-03 14:30:00 UTC",
    "2024-04-03 15:30:00 GMT+1",
    "2024-04-03 02:30:00 PM",
    "2024/04/03 14:30",
    "03.04.2024 14:30",
    "3/4/24 2:30 PM",
    "3 Apr 2024 14:30",
    "03-APR-24 14:30",
    "April 3, 2024, 2:30 pm",
    "Wed, 03 Apr 2024 14:30:00 GMT",
    "Wed Apr  3 14:30:00 2024",
    "20240403143000",
    "202404031530+0100",
]


@pytest.mark.parametrize("cell", [*SPELLINGS, "1712154600", "1712154600000", "45385.6041666667"])
def test_a_time_can_be_written_in_the_usual_ways(column_of, cell):
    times = column_of("", cell).times("x", "day-first")
    np.testing.assert_array_equal(times, [np.nan, april(3, 14, 30)])


@pytest.mark.parametrize("first", [*SPELLINGS, "2024-04-03"])
def test_the_first_cell_does_not_change_how_other_spellings_are_read(column_of, first):
    assert set(column_of(first, *SPELLINGS).times("x", "day-first")[1:]) == {april(3, 14, 30)}


@pytest.mark.parametrize("cells", [("03/04/2024", "13/04/2024"), ("4/3/2024", "4/13/2024")])
def test_one_row_settles_the_order_of_day_and_month_for_all(column_of, cells):
    assert column_of(*cells).times("x").tolist() == [april(3), april(13)]


def test_the_order_carries_over_to_later_batches(tmp_path):
    (path := tmp_path / "log.csv").write_text("id,x\n1,13/04/2024\n2,03/04/2024\n")
    assert [batch.times("x")[0] for batch in read_batches(path, 1)] == [april(13), april(3)]


def test_an_unsettled_order_needs_the_option(column_of):
    table = column_of("04/03/2024")
    with pytest.raises(InputError, match="--dates day-first"):
        table.times("x")
    assert table.times("x", "month-first").tolist() == [april(3)]


def test_rows_that_contradict_each_other_or_the_option_are_refused(column_of):
    with pytest.raises(InputError, match=r"row 4.*month-first"):
        column_of("13/04/2024", "14/04/2024", "04/15/2024").times("x")
    with pytest.raises(InputError, match=r"row 2.*day-first"):
        column_of("13/04/2024").times("x", "month-first")


@pytest.mark.parametrize(
    "cell",
    [
        *("soon", "14:30", "April 2024", "3 April", "7", "123456", "2024-02-30", "31/31/2024"),
        *("2024-04-03 25:00", "2024-04-03 14:30 IST", "1899-12-30", "9999-12-31"),
    ],
)
def test_what_is_not_a_whole_plausible_time_is_refused_by_row(column_of, cell):
    with pytest.raises(InputError, match='row 3, column "x"') as refusal:
        column_of("2024-04-03", cell).times("x")
    assert cell not in str(refusal.value)
