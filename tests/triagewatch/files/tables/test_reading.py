import csv
import gzip
import io
import os
import tempfile
import threading
import traceback
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas import InputError
from triagewatch.files.opening import read_lines
from triagewatch.files.tables import delimited, is_json_lines, read_batches, read_table

CLEAN = 'id,text,label\n0101,"Ménière, 38°C",NA\n0102,rash,None\n0103,"says ""dizzy""",\n'
ROWS = [("0101", "Ménière, 38°C", "NA"), ("0102", "rash", "None"), ("0103", 'says "dizzy"', None)]


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "referrals [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def rows_of(table, columns=("id", "text", "label")):
    return list(zip(*(table.cells(column) for column in columns), strict=True))


def separated_by(separator, **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows(csv.reader(io.StringIO(CLEAN)))
    return text.getvalue()


SAVED = {
    "clean": CLEAN,
    "semicolons": separated_by(";"),
    "tabs": separated_by("\t"),
    "bars": separated_by("|"),
    "all quoted": separated_by(",", quoting=csv.QUOTE_ALL),
    "padded": separated_by(";", quoting=csv.QUOTE_ALL).replace(";", "; "),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "empty rows": CLEAN.replace("0102", "\n  \n,,\n0102") + ",,\n\n",
    "title": "Referrals\n\n" + CLEAN,
    "title from a spreadsheet": "Referrals,,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + separated_by(";"),
    "header spelling": CLEAN.replace("id,text,label", "ID , Text,LABEL"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "NUL padding": CLEAN.replace("rash", "rash\0"),
    "gzip": gzip.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(save, way):
    table = read_table(save(SAVED[way]))
    assert rows_of(table) == ROWS
    assert len(table.columns) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_down_the_file_decides_the_encoding(save, encoding):
    content = "id,text\n" + "1,knee pain\n" * 50_000 + "2,café au lait spots\n"
    assert read_table(save(content.encode(encoding))).texts(["text"])[-1] == "café au lait spots"


def test_a_table_of_one_column_keeps_its_commas(save):
    table = read_table(save('text\npain, fever\n"rash; itch"\ncough\n'))
    assert table.texts(["text"]) == ["pain, fever", "rash; itch", "cough"]


def test_an_inch_mark_does_not_swallow_the_next_rows(save):
    table = read_table(save('id,text\n1,5" cut\n2,rash\n3,6" cut\n'))
    assert table.texts(["text"]) == ['5" cut', "rash", '6" cut']


def test_stray_quotes_beside_quoted_cells_stay_as_written(save):
    path = save('"Referrals" export\nid,text,label\n1,"a, ""b""\nc",5" cut\n2,says ""no"","x"\n')
    assert rows_of(read_table(path)) == [("1", 'a, "b"\nc', '5" cut'), ("2", 'says ""no""', "x")]


def test_a_first_cell_that_looks_compressed_is_text(save):
    assert read_table(save("text,id\nx^2,1\n")).texts(["text"]) == ["x^2"]


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.text('ab ,;"\n|é', max_size=12), max_size=12),
    st.sampled_from(",;\t"),
    st.integers(1, 40),
    st.integers(1, 5),
)
def test_no_row_is_lost_or_shifted_at_the_edge_of_a_block_or_batch(notes, separator, block, rows):
    written = [(str(number), note, "soon") for number, note in enumerate(notes)]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block)
        path = Path(folder, "notes.csv")
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=separator).writerows([("id", "text", "label"), *written])
        batches = list(read_batches(path, rows))
    read = [row for batch in batches for row in rows_of(batch)]
    assert read == [(number, note.strip() or None, label) for number, note, label in written]
    assert all(len(batch) == rows for batch in batches[:-1])


def test_rows_are_numbered_as_a_spreadsheet_shows_them_across_batches(save):
    path = save('Title\nid,text\n1,"two\nlines"\n\n2,b\n3,c\n')
    places = [batch.where(0, "text") for batch in read_batches(path, 1)]
    assert places == [f'row {row}, column "text"' for row in (3, 5, 6)]


def test_the_first_batch_comes_before_the_whole_file_is_parsed(save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
    batches = read_batches(save("id,text\n" + "1,rash\n" * 500 + "2,a,b\n"), 10)
    assert len(next(batches)) == 10
    with pytest.raises(InputError, match="line 502 has 3 cell"):
        list(batches)


def test_a_header_alone_is_one_empty_batch(save):
    [batch] = read_batches(save("id;text\n"), 10)
    assert (len(batch), batch.columns, batch.texts(["text"])) == (0, ["id", "text"], [])
    assert (len(batch.numbers("id")), len(batch.times("id"))) == (0, 0)
    assert batch.attributes(["id"]) == []


FAULTS = {
    "is empty": "\n \n",
    "is a binary file": bytes(range(256)) * 8,
    "line 4 has 5 cell": 'id,text\n1,"a\nb"\n,,,,"SECRET"\n2,cough\n',
    "line 3 has 3 cell": "id,text\n1,rash\n2,SECRET, pain\n3,cough\n",
    "line 2 has 2 cell": "id,text,label\n1,SECRET\n2,pain,fever,soon\n3,cough,soon\n",
    "line 3 has a quote": 'id,text\n1,rash\n2,"SECRET\n3,cough\n',
    "line 20003 is not utf-8": ("id,text\n1,é\n" + "2,knee pain\n" * 20_000).encode()
    + b"3,SECRET \xe9\n",
    "gzip data is damaged": gzip.compress(b"id,text\n1,SECRET\n")[:-9],
    "line 2 is not one whole JSON object": '{"text": "a"}\n{"text": "SECRET\n',
    "is a JSON array": '[\n {"text": "SECRET"}\n]',
    "Parquet file is damaged": b"PAR1\x15SECRET",
    "workbook that is damaged": b"PK\x03\x04SECRET",
    "row 1 was read as its header": "1,SECRET pain\n2,rash\n",
    "row 3 holds totals": "id,text,age\n1,SECRET,70\nTotal,,70\n",
    "columns 2 and 3 could both be": "id,text,text\n1,SECRET,b\n",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_file_is_refused_with_its_cause_and_none_of_its_text(save, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read_table(save(FAULTS[cause])).column("text")
    assert "SECRET" not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize(("name", "cause"), [("gone.csv", "No such file"), ("", "a directory")])
def test_a_path_that_is_not_a_file_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / name)


def test_standard_input_can_be_read_more_than_once(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAVED["gzip"])))
    assert not is_json_lines(Path("-"))
    assert list(read_lines(Path("-"))) == list(enumerate(CLEAN.splitlines(), 1))
    assert rows_of(read_table(Path("-"))) == ROWS


def test_a_named_pipe_is_read_like_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CLEAN.encode()], daemon=True).start()
    assert rows_of(read_table(pipe)) == ROWS


def test_json_lines_become_columns_even_if_a_field_comes_late(save):
    path = save(
        '\ufeff{"id": "0101", "attributes": {"age": 70}, "label": null}\n\n'
        '{"id": 12345678901234567890, "probabilities": {"soon": 0.50}, "label": "soon"}\n'
    )
    first, second = read_batches(path, 1)
    assert is_json_lines(path)
    assert first.columns == second.columns == ["id", "age", "label", "p_soon"]
    assert rows_of(first, first.columns) == [("0101", "70", None, None)]
    assert rows_of(second, first.columns) == [("12345678901234567890", None, "soon", "0.50")]
    assert second.where(0, "id") == 'row 3, column "id"'


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_parquet_types_read_as_their_text_would(save, packed):
    time, file = datetime(2024, 4, 3, 8, 15, tzinfo=UTC), io.BytesIO()
    frame = pl.DataFrame({"id": ["0101", "2"], "p": [0.25, float("nan")], "at": [time, None]})
    frame.write_parquet(file)
    table = read_table(save(packed(file.getvalue())))
    assert rows_of(table, ["id", "p"]) == [("0101", "0.25"), ("2", None)]
    assert table.times("at")[0] == time.timestamp()


def test_a_workbook_reads_as_its_csv_would(tmp_path):
    time = datetime(2024, 4, 3, 8, 15, tzinfo=UTC)
    options = {"remove_timezone": True, "default_date_format": "dd/mm/yyyy hh:mm"}
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", options) as book:
        sheet = book.add_worksheet()
        sheet.write("A2", "Referrals")
        sheet.write_row("A4", ["id", "label", "p", "at"])
        sheet.write_row("A5", ["0101", 3, 0.25, time])
    table = read_table(tmp_path / "book.xlsx")
    assert rows_of(table, ["id", "label", "p"]) == [("0101", "3", "0.25")]
    assert table.times("at")[0] == time.timestamp()
    assert table.where(0, "p") == 'row 5, column "p"'
