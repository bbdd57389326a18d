"""Whatever a file holds, reading it gives a table, or a refusal that quotes none of it."""

import gzip
import io
import json
import traceback
from contextlib import contextmanager
from datetime import UTC, datetime

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from schemas import InputError
from triagewatch.files.tables import read_table

SECRET = "zebra"
ODD_CELLS = [
    *("", SECRET, f'"{SECRET}', f"{SECRET},\n", "\0", "\r", "\x1f", "\ufeff", "'=1", "Total"),
    *("1", "1,5", "1,234", "%", "²", "NaN", "-Infinity", "1e999", "9" * 5000, "1700000000"),
    *("2024-04-13", "2024-13-45", "0000-01-01", "9999-12-31T23:59-23:59", "2024-04-13T09:30+99:99"),
    *("13/04/2024 25:61", "13/04/2024 9:30+24:00", "1 Jan " + "9" * 20, "٣/٤/٢٠٢٤"),
]
ODD_JSON = ["NaN", "1e999", "9" * 5000, "[" * 3000 + "]" * 3000, '"\\ud800"', '{"\\ud800": 1}']

cells = st.lists(st.sampled_from(ODD_CELLS) | st.text(max_size=8), max_size=4)


@st.composite
def delimited(draw):
    separator, quote = draw(st.sampled_from(",;\t|")), draw(st.sampled_from(["", '"']))
    lines = [f"id{separator}x", *(f"1{separator}{quote}{cell}{quote}" for cell in draw(cells))]
    return "\n".join(lines).encode(draw(st.sampled_from(["utf-8", "utf-16", "cp1252"])), "replace")


@st.composite
def json_lines(draw):
    values = [*map(json.dumps, draw(cells)), draw(st.sampled_from(["null", *ODD_JSON]))]
    name = draw(st.sampled_from(["x", "attributes", "\\ud800", SECRET * 2000]))
    return "\n".join(f'{{"id": 1, "{name}": {value}}}' for value in values).encode()


def as_parquet(column):
    file = io.BytesIO()
    pl.DataFrame({"x": column}).write_parquet(file)
    return file.getvalue()


def as_workbook(column):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2025, 1, 1, tzinfo=UTC)})  # or its size varies
        book.add_worksheet().write_column(0, 0, ["x", *column])
    return file.getvalue()


@st.composite
def damaged(draw, files):
    content = draw(st.sampled_from([bytes, bytes, gzip.compress]))(draw(files))
    at, junk = draw(st.integers(0, len(content))), draw(st.binary(min_size=1, max_size=2))
    overwritten = content[:at] + junk + content[at + len(junk) :]
    return draw(st.sampled_from([content, content, overwritten, content[:at]]))


FORMATS = {
    "delimited": damaged(delimited()),
    "json lines": damaged(json_lines()),
    # Only cut short: a wrong length inside one can make Polars abort the whole process.
    "parquet": cells.map(as_parquet).flatmap(lambda whole: st.sampled_from([whole, whole[:-9]])),
    "workbook": damaged(cells.map(as_workbook)),
    "anything": st.binary(),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "export"


@contextmanager
def perhaps_refused():
    try:
        yield
    except InputError as refusal:
        shown = "".join(traceback.format_exception(refusal))
    else:
        return
    assert SECRET not in shown


@pytest.mark.parametrize("kind", FORMATS)
@given(data=st.data())
def test_any_file_gives_one_value_a_row_or_a_refusal(path, kind, data):
    path.write_bytes(data.draw(FORMATS[kind]))
    with perhaps_refused():
        table = read_table(path)
        assert len(table.texts(["x"])) == len(table.attributes(["x"])) == len(table)
        for convert in (table.numbers, table.times):
            with perhaps_refused():
                assert len(convert("x")) == len(table)


@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime("ms")], ids=["date", "time"])
def test_a_parquet_date_beyond_any_calendar_is_refused(path, kind):
    path.write_bytes(as_parquet(pl.Series([2**31 - 1 if kind == pl.Date else 2**62]).cast(kind)))
    with pytest.raises(InputError, match="impossible date"):
        read_table(path)


@pytest.mark.parametrize("name", ["^a$", "*"])
def test_a_columns_name_is_never_taken_for_a_pattern(path, name):
    path.write_text(f'id;{name}\n1;"45000,5"\n')
    table = read_table(path)
    assert (table.texts([name]), table.numbers(name).tolist()) == (["45000,5"], [45000.5])
    assert table.attributes([name]) == [{name: 45000.5}]
