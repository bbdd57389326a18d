import csv
import os
import stat
import threading

import numpy as np
import pytest

from schemas import InputError
from triagewatch.files.tables import open_csv, read_batches, read_table


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "in.csv").write_bytes("id;text\n01; café, noir\n02;\n".encode("cp1252"))
    return path


def extend(source, out, added):
    with open_csv(out, source) as writer:
        writer.write(read_table(source), added)
    return out


def test_batches_are_written_under_one_header_with_their_cells_as_read(source, capsys):
    with open_csv(None, source) as writer:
        for batch, p in zip(read_batches(source, 1), [0.25, np.nan], strict=True):
            writer.write(batch, {"predicted": ["a" if p > 0 else None], "p_a": np.array([p])})
    assert capsys.readouterr().out == 'id,text,predicted,p_a\n01," café, noir",a,0.25\n02,,,\n'


def test_a_table_with_no_rows_is_written_as_its_header(source, tmp_path):
    source.write_text("id,text\n")
    assert extend(source, tmp_path / "out.csv", {"p_a": []}).read_text() == "id,text,p_a\n"


def test_the_source_is_not_overwritten_under_any_name(source, tmp_path):
    (link := tmp_path / "link.csv").symlink_to(source)
    for out in (source, link):
        with pytest.raises(InputError, match="is the input"):
            extend(source, out, {})


def test_a_failed_run_leaves_the_earlier_output_and_nothing_else(source, tmp_path):
    (out := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(ValueError, match="one value a row"):
        extend(source, out, {"predicted": ["a"]})
    assert out.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == {source, out}


def test_replacing_a_private_file_keeps_it_private(source, tmp_path):
    (out := tmp_path / "out.csv").touch(0o600)
    assert stat.S_IMODE(extend(source, out, {}).stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["missing/out.csv", ""])
def test_a_place_that_cannot_be_written_is_refused(source, tmp_path, name):
    with pytest.raises(InputError, match="cannot write"):
        extend(source, tmp_path / name, {})


def test_a_pipe_is_written_to_and_not_replaced(source, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writing = threading.Thread(target=extend, args=[source, pipe, {}], daemon=True)
    writing.start()
    assert pipe.read_bytes().startswith(b"id,text\n01,")
    writing.join()
    assert pipe.is_fifo()


def test_an_earlier_runs_columns_are_replaced(source, tmp_path):
    source.write_text("id,Predicted,p_old,p_a,text\n1,old,0.9,0.1,rash\n")
    out = extend(source, tmp_path / "out.csv", {"predicted": ["a"], "p_a": [1.0]})
    assert out.read_text() == "id,text,predicted,p_a\n1,rash,a,1.0\n"


def test_a_column_that_only_looks_like_a_probability_is_kept(source, tmp_path):
    source.write_text("id,p_wave\n1,absent\n")
    out = extend(source, tmp_path / "out.csv", {"predicted": ["a"], "p_a": [1.0]})
    assert read_table(out).columns == ["id", "p_wave", "predicted", "p_a"]


@pytest.mark.parametrize("text", ["=1+1", "@SUM(A1)", "-ve", "+", "-2+3", "\t=1", "'=1"])
def test_text_cannot_run_as_a_formula_and_reads_back_unchanged(source, tmp_path, text):
    out = extend(source, tmp_path / "out.csv", {"=name": [text, "-0.5"]})
    again = extend(out, tmp_path / "again.csv", {})
    with again.open(encoding="utf-8", newline="") as file:
        assert [row[-1] for row in csv.reader(file)] == ["'=name", f"'{text}", "-0.5"]
    assert read_table(again).texts(["=name"]) == [text.strip(), "-0.5"]
